#pragma once

#include <span>

#include "core/benchmark.h"
#include "core/compare.h"
#include "core/samples.h"
#include "runtime/baselines.h"

namespace ortlane {

/// A way to run a model, and the calls to time it on.
struct CallCase {
  std::string name;
  RunFunction run;
  std::span<const Sample> samples;  ///< Used in rotation, so that consecutive calls differ.
  Tolerance tolerance{};
};

struct CallSettings {
  int callers = 1;
  Seconds time{1};  ///< For each case.
  /// Instead of running for `time`, runs each sample exactly once, with no warm-up.
  bool each_once = false;
};

/// Times the cases with `benchmark_interleaved`. It checks some elements of every answer, and all
/// elements of each caller's last answer in a round.
std::vector<BenchResult> benchmark_calls(const std::vector<CallCase>& cases,
                                         const CallSettings& settings);

}  // namespace ortlane
