#pragma once

#include <memory>
#include <string>

#include "exec/stage_graph.h"

namespace ortlane {

/// Makes one stage of a stage graph on one device, so that a capture makes one CUDA graph of it.
/// Its parts must agree on the role of each feed, and none may read another's output on the host.
std::shared_ptr<Stage> composite_stage(const StageGraph& stage_graph);

/// Why a composite stage that contains `stage` cannot be captured, or empty.
std::string find_composite_blocker(const Stage& stage);

}  // namespace ortlane
