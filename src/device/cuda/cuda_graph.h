#pragma once

#include <memory>

#include "device/cuda/driver.h"
#include "device/device.h"

namespace ortlane::cuda {

/// Takes over a captured graph: reads what it does, and makes it ready to launch.
std::unique_ptr<GraphExec> adopt_graph(Device& device, CUgraph captured);

}  // namespace ortlane::cuda
