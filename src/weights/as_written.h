#pragma once

// Sessions that optimise for themselves, and own their weights. ONNX Runtime is never left to open
// external data: it maps those files, so a later write would change answers or kill the process.

#include <memory>

#include "device/memory_budget.h"
#include "onnx/structure.h"
#include "runtime/session.h"

namespace ortlane {

/// A session that copies the structure's weights while it opens.
std::unique_ptr<Session> open_with_copies(const ModelSource& source, const Structure& structure,
                                          const Provider& provider,
                                          const std::shared_ptr<MemoryBudget>& budget,
                                          const Options& options);

/// A session on the model with its constants and no rewrite. A model without external data goes
/// through ONNX Runtime's own loader.
std::unique_ptr<Session> open_as_written(const ModelSource& source, const Provider& provider,
                                         const std::shared_ptr<MemoryBudget>& budget,
                                         const Options& options);

}  // namespace ortlane
