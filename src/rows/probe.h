#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rows/layout.h"
#include "rows/trial.h"

namespace ortlane::rows {

/// Runs some rows together, then one place further on beside a new row, and then, unless the batch
/// size is fixed, the last of them alone. That takes two shapes.
class Probe {
 public:
  /// It reads only the feeds' part of `layout`, and tries `trial_sizes` until the model runs.
  Probe(const StageGraph& stage_graph, Runner& runner, RowLayout layout);

  /// Why no trial ran, if none did. Nothing below can then be asked.
  const std::optional<Error>& failure() const { return failure_; }
  /// Whether the failure was of several rows, at sizes where one row ran.
  bool fails_only_together() const { return fails_only_together_; }

  /// The axes on which an output's size is the number of rows.
  std::vector<int> axes_of(std::size_t output) const;
  /// Whether each row got one answer in all the runs; or with no axis, whether the output stayed
  /// the same. `axis` must be among `axes_of(output)`.
  bool is_steady(std::size_t output, std::optional<int> axis);

 private:
  struct Runs {
    TrialResult alone;
    TrialResult together;
    TrialResult shifted;
  };

  Runs run(std::uint64_t seed) const;
  bool is_steady(const Runs& runs, std::size_t output, std::optional<int> axis) const;

  Runner& runner_;
  RowLayout layout_;
  std::int64_t rows_;
  std::int64_t open_size_ = 0;
  std::vector<Runs> draws_;
  std::optional<Error> failure_;
  bool fails_only_together_ = false;
};

}  // namespace ortlane::rows
