#pragma once

#include <string>
#include <vector>

namespace ortlane::platform {

/// Runs this program again, with `extra` after its first argument, and returns what it prints.
/// Throws `std::system_error` if it cannot be started.
std::string run_self_again(const std::vector<std::string>& extra);

}  // namespace ortlane::platform
