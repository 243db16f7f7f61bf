#pragma once

#include <vector>

#include "exec/device_context.h"
#include "exec/graph_capture.h"

namespace ortlane {

class EventTimer;

/// Takes one request through a graph: its inputs in, the launch, its outputs out. It waits for the
/// GPU unless the request has a stream and leaves all its results on the device. An event timer, if
/// given, times each step.
std::vector<Value> launch_graph(const CapturedGraph& captured, DeviceContext& context,
                                const Signature& signature, const Request& request,
                                EventTimer* event_timer = nullptr);

}  // namespace ortlane
