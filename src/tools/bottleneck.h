#pragma once

#include <optional>
#include <string>

#include "tools/bench.h"
#include "tools/examples.h"

namespace ortlane {

/// What a case of `bench` has shown about where a model's time goes.
struct BottleneckData {
  bool on_gpu = false;
  bool has_float32_outputs = false;
  double call_us = 0;        ///< The median.
  bool is_long = false;      ///< So long that fixed costs cannot matter.
  double eager_share = 0;    ///< The share of runs that had no CUDA graph.
  std::string fallback{};    ///< Why those runs had none.
  double padding_share = 0;  ///< The share of the computed rows that were padding.
  double batch_rows = 0;     ///< The callers' rows in a batch, on average, under `max_batch`.
  /// How much of a lone call's time is saved by tensors that are on the GPU already.
  std::optional<double> copy_share{};
  /// How many times as long `kMoreRows` times the rows take.
  std::optional<double> slowdown{};
};

inline constexpr int kMoreRows = 4;

/// Times variations of the call `example`, for `time` each. `timing` is ortlane's result on such
/// calls, and `before` holds the model's statistics from before that timing.
BottleneckData measure_bottleneck(const Bench& bench, const BatchShapes& layout,
                                  const Inputs& example, const BenchResult& timing,
                                  const Stats& before, Seconds time);

/// One sentence: what limits the model, the figure that shows it, and the option that would help.
std::string describe_bottleneck(const BottleneckData& data, const Options& options);

}  // namespace ortlane
