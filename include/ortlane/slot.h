#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "ortlane/export.h"
#include "ortlane/future.h"
#include "ortlane/options.h"
#include "ortlane/value.h"

namespace ortlane {

class ModelImpl;

/// Input buffers that the caller fills in place, again and again. On a GPU they are pinned, so a
/// run makes no host copy. They start as zeros.
class ORTLANE_API Slot {
 public:
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;
  Slot(Slot&&) noexcept = default;
  Slot& operator=(Slot&&) noexcept = default;
  ~Slot() = default;

  const Inputs& inputs() const { return inputs_; }
  const Tensor& input(std::string_view name) const;

  /// With `rows`, uses only that many on each input's batch axis, or else an open first one.
  /// A buffer in `options.into` may then have more rows, and its first ones are the result.
  Outputs run(std::optional<std::int64_t> rows = {}, const RunOptions& options = {}) const;
  /// The buffers must stay unchanged until the future is done.
  Future submit(std::optional<std::int64_t> rows = {}, const RunOptions& options = {}) const;

 private:
  friend class Model;
  Slot(std::shared_ptr<ModelImpl> impl, Inputs inputs);
  Inputs first(std::optional<std::int64_t> rows) const;

  std::shared_ptr<ModelImpl> impl_;
  Inputs inputs_;
};

}  // namespace ortlane
