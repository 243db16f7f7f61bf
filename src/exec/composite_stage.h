#pragma once

#include <memory>
#include <string>

#include "exec/stage_graph.h"

namespace ortlane {

/// A circuit on one device as one stage, so that a capture makes one graph of it. Its parts must
/// agree on the role of each feed, and none may read another's output on the host.
std::shared_ptr<Stage> composite_stage(const StageGraph& stage_graph);

/// Why a chain that has this stage cannot be captured, or empty.
std::string find_composite_blocker(const Stage& stage);

}  // namespace ortlane
