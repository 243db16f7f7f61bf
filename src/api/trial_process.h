#pragma once

#include <functional>
#include <optional>

#include "tune/trial.h"

namespace ortlane {

/// A `tune::RunTrial` that gives each trial a process of its own. A crash is a failed outcome.
std::optional<tune::Outcome> run_in_process(const tune::Trial& trial,
                                            const std::function<bool()>& go_on);

}  // namespace ortlane
