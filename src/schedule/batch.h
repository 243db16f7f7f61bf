#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "exec/runner.h"
#include "schedule/packing.h"

namespace ortlane {

struct RowRange {
  std::int64_t first = 0;
  std::int64_t rows = 0;
};

/// The slot of one batch: buffers that callers write their rows straight into, side by side.
class Batch {
 public:
  /// Room for `capacity` rows like the parcel's. Pageable memory costs nothing until it is written.
  enum class Memory { pinned, pageable };
  Batch(const BatchConfig& config, const BatchItem& like, std::int64_t capacity, Memory memory);

  std::size_t size_bytes() const;

  /// Several threads may write at once, each its own rows.
  void write(const BatchItem& item, RowRange from, std::int64_t at) const;

  /// The sizes of the request that wrote the rows from `at` on.
  Padding::Sizes sizes_at(std::int64_t at) const;

  /// Says that no more is written, and that the rows from `rows` on are free for padding.
  void seal(std::int64_t rows) { written_rows_ = rows; }
  /// Pads these rows up to `bucket`, and gives them to `use` as one request, in their order.
  template <class Use>
  auto as_request(std::span<const RowRange> ranges, std::int64_t bucket, const Use& use) const {
    Inputs inputs;
    return use(arrange(ranges, bucket, inputs));
  }

 private:
  Request arrange(std::span<const RowRange> ranges, std::int64_t bucket, Inputs& inputs) const;
  Tensor arrange_feed(std::size_t feed, std::span<const RowRange> ranges, std::int64_t bucket,
                      TensorCopier::CopyBatch& copies) const;
  Tensor allocate(const TensorView& like, Shape shape, Memory memory) const;

  const BatchConfig& config_;
  std::vector<std::optional<Input>> feeds_;
  std::vector<Fetch> fetches_;
  Planning planning_;
  std::int64_t written_rows_ = 0;
  /// With `pad`, an entry for each row, which is set for the first row of each write.
  mutable std::vector<Padding::Sizes> sizes_;
};

}  // namespace ortlane
