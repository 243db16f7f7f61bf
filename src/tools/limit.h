#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "tools/batch_shapes.h"
#include "tools/bench.h"

namespace ortlane {

/// What a case of `bench` has shown about where a model's time goes.
struct Evidence {
  bool on_gpu = false;
  bool has_float32_outputs = false;
  double call_us = 0;        ///< The median.
  bool is_long = false;      ///< So long that fixed costs cannot matter.
  double eager_share = 0;    ///< Of the runs.
  std::string fallback{};    ///< Why they were eager.
  double padding_share = 0;  ///< Of the rows that ran.
  double batch_rows = 0;     ///< The callers' rows in a batch, on average, under `max_batch`.
  /// How much of a lone call's time is saved by tensors that are on the GPU already.
  std::optional<double> copy_share{};
  /// How many times as long `kMoreRows` times the rows take.
  std::optional<double> slowdown{};
};

inline constexpr int kMoreRows = 4;

/// `timing` is ortlane's on inputs like `example`, and `before` the model's counts before it. This
/// then times variations of the call, for `time` each.
Evidence gather_evidence(const Bench& bench, const BatchShapes& layout, const Inputs& example,
                         const BenchResult& timing, const Stats& before, Seconds time);

/// One sentence: what limits the model, the figure that shows it, and the option that would help.
std::string name_the_limit(const Evidence& evidence, const Options& options);

}  // namespace ortlane
