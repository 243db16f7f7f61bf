#pragma once

#include <cstdint>
#include <vector>

#include "ortlane/options.h"

namespace ortlane {

/// The sizes that batches are padded up to.
class Buckets {
 public:
  /// `fixed_rows` is the only size that the model takes, or 0. On the CPU, where no shape needs a
  /// plan, batches are padded only if the options or the model ask for it.
  Buckets(const Options& options, std::int64_t fixed_rows, bool on_gpu);

  /// Ascending. Empty if batches are not padded.
  const std::vector<std::int64_t>& sizes() const { return sizes_; }
  std::int64_t largest() const { return largest_; }
  /// The most rows, up to `rows`, that need no padding. 0 if there are none.
  std::int64_t largest_within(std::int64_t rows) const;
  /// The smallest that holds `rows`, which is at most `largest`.
  std::int64_t size_for(std::int64_t rows) const;

 private:
  std::vector<std::int64_t> sizes_;
  std::int64_t largest_;
};

}  // namespace ortlane
