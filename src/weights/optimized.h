#pragma once

#include <string>

#include "device/memory_budget.h"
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

}  // namespace ortlane
