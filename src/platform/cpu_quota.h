#pragma once

#include <optional>

namespace ortlane::platform {

/// How many cores' time the process's container may use, rounded down, if that is limited. A
/// process that uses more is stopped for the rest of the scheduler's period.
std::optional<int> cpu_quota();

}  // namespace ortlane::platform
