#pragma once

#include <map>
#include <optional>
#include <string>

#include "device/memory_budget.h"
#include "onnx/structure.h"
#include "runtime/session.h"
#include "weights/sources.h"

namespace ortlane {

struct OptimizedModel {
  /// Weights that the optimiser left alone still lie in the user's files.
  Structure structure;
  std::string cache;  ///< As in `WeightsReport`.
};

/// The model as a provider on a device optimises it: from the cache, or made now and stored there.
/// Sessions can share weights only if none of them optimises, since that makes new ones.
OptimizedModel optimize(const ModelSource& source, const ParsedModel& parsed,
                        const Provider& provider, const std::shared_ptr<MemoryBudget>& budget,
                        const Options& options,
                        const std::vector<std::string>& disabled_optimizers);

/// `plain`, for an edited form of its graph that has all or some of its weights.
SessionSpec with_graph(SessionSpec plain, const Structure& structure);

/// A second form of a model, on the same weights, for the calls that suit the first one badly.
struct FallbackSpec {
  SessionSpec spec;
  bool needs_no_planning = false;  ///< Its convolutions are ours.
  bool takes_any_rows = false;     ///< Its attention is spelled out again.
};

/// What kernels of ours make of an optimised graph.
struct Variants {
  SessionSpec main;
  std::optional<FallbackSpec> fallback{};
  std::map<std::string, int> counts{};  ///< Of the rewrites that ran.
};

/// `plain` is the `SessionSpec` of `structure`, and `rewritten` has the counts of the earlier
/// rewrites.
Variants make_variants(const Structure& structure, const SessionSpec& plain, const Options& options,
                       const std::map<std::string, int>& rewritten);

}  // namespace ortlane
