#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ortlane::platform {

/// An environment variable that is set and not empty.
std::optional<std::string> environment(const char* name);

std::filesystem::path executable_path();
/// `executable_path`, and then this process's arguments.
std::vector<std::string> own_command_line();

/// The cores that this process may use.
int core_count();

/// The calling thread's number, as profilers and `top` show it.
int thread_id();

bool stderr_is_terminal();

}  // namespace ortlane::platform
