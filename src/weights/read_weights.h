#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "device/memory_budget.h"
#include "onnx/stored_tensor.h"
#include "runtime/session.h"

namespace ortlane {

struct LoadedWeights {
  std::vector<NamedWeight> tensors;
  std::string route;
};

LoadedWeights read_to_host(std::span<const Weight> weights,
                           const std::shared_ptr<MemoryBudget>& budget, const Options& options);

/// All in one block on the budget's device.
LoadedWeights read_to_device(std::span<const Weight> weights,
                             const std::shared_ptr<MemoryBudget>& budget, const Options& options);

}  // namespace ortlane
