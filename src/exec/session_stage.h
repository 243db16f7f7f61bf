#pragma once

#include <memory>

#include "device/budget.h"
#include "exec/stage.h"

namespace ortlane {

/// Loads a model as a stage. With `for_graphs`, it also prepares to open further sessions.
std::unique_ptr<Stage> load_stage(std::unique_ptr<Provider> provider, ModelSource source,
                                  std::shared_ptr<Budget> budget, bool for_graphs);

}  // namespace ortlane
