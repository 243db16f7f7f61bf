#pragma once

#include <string_view>

#include "core/request.h"
#include "ortlane/model.h"

namespace ortlane {

/// Logs where a model or pipeline that began to load at `start` runs, and its notices.
void log_load(const Model& model, std::string_view name, Clock::time_point start);

}  // namespace ortlane
