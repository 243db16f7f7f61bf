#pragma once

// A trial, as its own process runs it.

#include <functional>

#include "ortlane/model.h"
#include "runtime/model_source.h"
#include "tune/trial.h"

namespace ortlane::tune {

using LoadModel = std::function<Model(const ModelSource&, const Options&, const Settings&)>;

/// Throws what keeps the challenger, or in the first trial the defaults, from counting.
Outcome hold_contest(const Trial& trial, const LoadModel& load);

}  // namespace ortlane::tune
