#pragma once

#include <span>
#include <vector>

#include "schedule/sequencer.h"
#include "schedule/side_work.h"

namespace ortlane {

/// As `SequenceManager::step_all`, for memories that live in several replicas: `homes` has the
/// sequencer of each. The replicas step side by side. Rows go to and from them by way of the host,
/// and the call's device tensors are on the first one's device.
std::vector<Value> step_spread(const Request& call, std::span<StateTensors* const> states,
                               std::span<SequenceManager* const> homes, ForkJoinPool& pool);

}  // namespace ortlane
