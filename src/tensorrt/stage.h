#pragma once

#include <memory>

#include "device/memory_budget.h"
#include "exec/stage.h"

namespace ortlane::tensorrt {

/// Loads a model as a stage that sends each request to the engine for its shapes. Every engine is
/// built here, or taken from the cache, and listed in `report`.
std::unique_ptr<Stage> load_stage(std::shared_ptr<const Provider> provider,
                                  const ModelSource& source, std::shared_ptr<MemoryBudget> budget,
                                  const Options& options, Report& report);

}  // namespace ortlane::tensorrt
