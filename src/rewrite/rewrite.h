#pragma once

#include <map>
#include <string>
#include <vector>

#include "onnx/structure.h"
#include "ortlane/options.h"
#include "ortlane/report.h"
#include "rewrite/peak.h"

namespace ortlane {

/// What was done to a model's graph. As it starts out, nothing.
struct Rewritten {
  bool changed = false;
  bool in_half = false;
  std::map<std::string, int> counts{};  ///< Of the passes that ran.
  /// Optimisers of ONNX Runtime that would change the answers of the rewritten graph.
  std::vector<std::string> disabled_optimizers{};
};

// These two work on the optimised graph, with kernels of ours, and so only on a GPU.
inline constexpr const char* kElementwise = "elementwise";
inline constexpr const char* kColdShapes = "cold_shapes";

/// `options`, with the rewrites switched on that a GPU gets unless they say otherwise.
Options with_gpu_rewrites(Options options, const Structure& structure);
bool is_switched_on(std::string_view rewrite, const Options& options);

/// Throws `invalid_argument` if `options.rewrites` has a name that no pass has.
void check_rewrites(const Options& options);

/// Applies the passes that are switched on, then `precision`. With neither it reads nothing.
Rewritten rewrite_model(Structure& structure, const Options& options,
                        const rewrite::FindPeak& find_peak = rewrite::read_peak);

/// Fills in the counts and the precision, and says what was asked for in vain.
void report_rewrites(const Rewritten& rewritten, const Options& options, Report& report);

}  // namespace ortlane
