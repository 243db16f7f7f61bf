#pragma once

// Runs on generated inputs, which confirm what the graphs show of the rows.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "batching/proof/trace.h"
#include "exec/runner.h"
#include "exec/stage_graph.h"
#include "ortlane/error.h"

namespace ortlane::proof {

struct TrialResult {
  std::vector<Value> outputs{};  ///< For each of the signature's. One not fetched is empty.
  std::optional<Error> failure{};
};

/// Runs some rows together, then one place further on beside a new row, and then, unless the batch
/// size is fixed, the last of them alone. That takes two shapes.
class BatchProbe {
 public:
  /// Ignores the outputs' part of `layout`. Tries sizes for open dimensions until the model runs.
  BatchProbe(const StageGraph& stage_graph, Runner& runner, RowLayout layout);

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

  std::int64_t size_of(std::size_t feed, int axis) const;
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

}  // namespace ortlane::proof
