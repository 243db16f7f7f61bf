#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "exec/tensor_copier.h"

namespace ortlane {

/// Puts one request's results together from parts of larger or smaller ones, in its own buffers
/// where it has them.
class OutputAssembler {
 public:
  /// All three must outlive it.
  OutputAssembler(const TensorCopier& copier, const Signature& signature, const Request& request)
      : copier_(copier),
        signature_(signature),
        request_(request),
        values_(request.fetches.size()) {}

  /// Rows from `from` go to rows from `to` of a result that has `total` of them.
  struct Rows {
    int axis = 0;
    std::int64_t from = 0;
    std::int64_t to = 0;
    std::int64_t count = 0;
    std::int64_t total = 0;
  };

  /// Copies the corner of `made` that has the shape `trimmed`: of that only `rows`, if given.
  void put(std::size_t fetch, const TensorView& made, Shape trimmed, std::optional<Rows> rows,
           TensorCopier::CopyBatch& copies);
  /// For a value that is no tensor, or that needs no copy.
  void put(std::size_t fetch, Value value) { values_[fetch] = std::move(value); }
  bool has(std::size_t fetch) const { return values_[fetch].kind() != Value::Kind::none; }

  /// Call it when every `CopyBatch` has finished.
  std::vector<Value> take();

 private:
  const TensorCopier& copier_;
  const Signature& signature_;
  const Request& request_;
  std::vector<Value> values_;
};

}  // namespace ortlane
