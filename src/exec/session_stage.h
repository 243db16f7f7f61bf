#pragma once

#include <memory>

#include "device/budget.h"
#include "exec/stage.h"

namespace ortlane {

/// Loads a model as a stage, and says in `report` how its weights came.
std::unique_ptr<Stage> load_stage(std::unique_ptr<Provider> provider, const ModelSource& source,
                                  std::shared_ptr<Budget> budget, const Options& options,
                                  Report& report);

}  // namespace ortlane
