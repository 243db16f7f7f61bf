#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "device/kernel.h"
#include "onnx/structure.h"
#include "ortlane/options.h"
#include "ortlane/report.h"

namespace ortlane {

/// What was done to a model's graph. As it starts out, nothing.
struct Rewritten {
  bool changed = false;
  bool in_half = false;
  std::map<std::string, int> counts{};  ///< Of the passes that ran.
  /// Optimisers of ONNX Runtime that would change the answers of the rewritten graph.
  std::vector<std::string> disabled_optimizers{};
};

// The names of the passes that put kernels of ours in the optimised graph, and so need a GPU.
inline constexpr const char* kElementwise = "elementwise";
inline constexpr const char* kColdShapes = "cold_shapes";

/// `options`, with the rewrites switched on that a GPU gets unless they say otherwise.
Options with_gpu_rewrites(Options options);
bool is_switched_on(std::string_view rewrite, const Options& options);

/// Throws `invalid_argument` if `options.rewrites` has a name that no pass has.
void check_rewrites(const Options& options);

/// Which graph a pass works on.
enum class PassPhase {
  source,    ///< The model as it is written, before ONNX Runtime optimises it.
  main,      ///< The optimised graph, for the sessions that serve most calls.
  fallback,  ///< The optimised graph, for the session that serves new shapes.
};

struct PassResults {
  std::optional<Structure> structure{};     ///< Empty if no pass has changed anything.
  std::vector<KernelOp> kernels{};          ///< Those of the custom operators in `structure`.
  std::map<std::string, int> counts{};      ///< Of the rewrites that ran.
  std::set<std::string_view> changed_by{};  ///< The names of passes.
};

/// Runs the passes of one phase that are switched on. With none, it reads nothing.
PassResults run_passes(PassPhase phase, const Structure& structure, const Options& options,
                       const FindAbsMax& find_abs_max = read_abs_max);

/// Runs the source phase, and replaces `structure` if that changes it.
Rewritten rewrite_model(Structure& structure, const Options& options,
                        const FindAbsMax& find_abs_max = read_abs_max);

/// Fills in the counts and the precision, and says what was asked for in vain.
void report_rewrites(const Rewritten& rewritten, const Options& options, Report& report);

}  // namespace ortlane
