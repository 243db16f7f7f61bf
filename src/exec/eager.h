#pragma once

#include <vector>

#include "exec/resources.h"
#include "exec/stage.h"

namespace ortlane {

/// Runs a request without a graph, and waits for it. The session reads the caller's memory
/// directly: staging it first was measured to gain nothing without a graph.
std::vector<Value> run_eagerly(Stage& stage, DeviceContext& context, const Request& request);

}  // namespace ortlane
