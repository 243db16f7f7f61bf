#pragma once

#include <string>

#include "exec/stage.h"

namespace ortlane {

/// Why this request cannot go through a graph, though others to the stage may. Or empty.
std::string find_request_blocker(const Stage& stage, const Request& request);

/// Equal for exactly the requests that one graph can serve: the feeds given, their shapes, the
/// values of those read on the host, and the outputs asked for.
std::string plan_key(const Stage& stage, const Request& request);

}  // namespace ortlane
