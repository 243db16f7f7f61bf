#pragma once

#include "exec/graph_launch.h"
#include "exec/runner.h"

namespace ortlane {

/// As `launch_graph`, for a graph of a range of sizes that holds these requests. Its kernels use
/// device tensors where they lie. With several requests, none has a stream or a caller's device
/// memory.
std::vector<std::vector<Value>> launch_range(const CapturedGraph& captured, DeviceContext& context,
                                             Requests requests, EventTimer* event_timer = nullptr);

}  // namespace ortlane
