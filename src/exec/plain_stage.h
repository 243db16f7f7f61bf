#pragma once

#include <memory>

#include "device/memory_budget.h"
#include "exec/stage.h"

namespace ortlane {

/// The model of `like` a second time, as ONNX Runtime itself loads it: with no cache, rewrite,
/// shared weight or graph. It has the ports of `like`. `weight_bytes` is what the weights take.
std::unique_ptr<Stage> reference_stage(const Stage& like, const Provider& provider,
                                       const ModelSource& source,
                                       const std::shared_ptr<MemoryBudget>& budget,
                                       const Options& options, std::size_t weight_bytes);

}  // namespace ortlane
