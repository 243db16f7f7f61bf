#pragma once

#include <vector>

#include "exec/device_context.h"
#include "exec/graph_capture.h"

namespace ortlane {

class EventTimer;

/// Takes one request through a graph: its inputs in, the launch, its outputs out. It waits for the
/// GPU unless the request has a stream and leaves all its results on the device. A stopwatch times
/// each step.
std::vector<Value> launch_graph(const CapturedGraph& replay, DeviceContext& context,
                                const Signature& signature, const Request& request,
                                EventTimer* event_timer = nullptr);

}  // namespace ortlane
