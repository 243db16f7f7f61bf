#pragma once

#include <map>
#include <string>
#include <vector>

#include "exec/stage_graph.h"

namespace ortlane {

/// The stage graph of a pipeline. Throws for a wire or a pair of ports that does not fit, naming
/// both ends.
StageGraph wire_models(const std::vector<StageGraph>& models,
                       const std::map<std::string, std::string>& wires);

}  // namespace ortlane
