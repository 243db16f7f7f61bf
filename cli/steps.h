#pragma once

#include <map>
#include <string>
#include <vector>

#include "ortlane/model.h"

namespace ortlane {

/// Runs one sequence over the inputs that hold a series of steps. The results are those of every
/// step, stacked, and then the final `state` under its outputs' names. Adds what it did to `notes`.
Outputs run_steps(const Model& model, const std::map<std::string, std::string>& state,
                  const Inputs& inputs, const RunOptions& options, std::vector<std::string>& notes);

}  // namespace ortlane
