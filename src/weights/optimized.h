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

/// What kernels of ours make of an optimised graph.
struct Variants {
  SessionSpec main;
  std::optional<SessionSpec> fallback{};  ///< Its convolutions are ours, and need no planning.
  std::map<std::string, int> counts{};    ///< Of the rewrites that ran.
};

/// `plain` is the `SessionSpec` of `structure`.
Variants make_variants(const Structure& structure, const SessionSpec& plain,
                       const Options& options);

}  // namespace ortlane
