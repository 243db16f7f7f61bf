#pragma once

#include <string>
#include <vector>

#include "exec/circuit.h"

namespace ortlane {

/// Cuts a circuit into runs of parts that go together: on one device, and either all in one graph
/// or all eagerly. The result has a part for each run, and the same ports.
StageGraph join_segments(const StageGraph& stage_graph);

}  // namespace ortlane
