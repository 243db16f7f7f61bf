#pragma once

#include <span>
#include <vector>

#include "schedule/sequencer.h"
#include "schedule/side_work.h"

namespace ortlane {

/// As `Sequencer::step_all`, for memories that live in several replicas: `homes` has the sequencer
/// of each. The replicas step side by side. Rows go to and from them by way of the host, and the
/// call's device tensors are on the first one's device.
std::vector<Value> step_spread(const Request& call, std::span<Memory* const> memories,
                               std::span<Sequencer* const> homes, SideWork& crew);

}  // namespace ortlane
