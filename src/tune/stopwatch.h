#pragma once

#include <span>
#include <vector>

#include "ortlane/model.h"

namespace ortlane::tune {

/// For each model, the seconds of a call in each round. The models take turns, so that whatever
/// else the machine does hits them alike.
std::vector<std::vector<double>> time_in_turns(std::span<const Model> models, const Inputs& inputs,
                                               std::span<const int> callers);

}  // namespace ortlane::tune
