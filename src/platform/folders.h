#pragma once

// Where each system keeps things.

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ortlane::platform {

/// The entries of `folder` whose names start with `prefix`, the latest version first.
std::vector<std::filesystem::path> entries_starting(const std::filesystem::path& folder,
                                                    std::string_view prefix);

/// The absolute folders of the variable PATH.
std::vector<std::filesystem::path> folders_on_path();

/// Where programs keep this user's caches. Empty if the environment does not say.
std::filesystem::path user_cache_folder();

/// The package folders of the Python environments in reach: this program's, the active one, the one
/// on the PATH, and the user's.
std::vector<std::filesystem::path> python_package_folders();

/// The folders below `packages` in which pip puts NVIDIA's libraries.
std::vector<std::filesystem::path> nvidia_folders_in(const std::filesystem::path& packages);

/// The folders of libraries of the installed CUDA toolkits.
std::vector<std::filesystem::path> cuda_toolkit_folders();

/// The environment variable that makes a child process look for libraries in `folders`, after the
/// places that the variable names already.
std::pair<std::string, std::string> library_search_variable(
    const std::vector<std::filesystem::path>& folders);

/// A path that exists, but from which no bytes can be read, and below which no model's data lies.
std::filesystem::path unreadable_file();
/// A path that exists, and has nothing below it.
std::filesystem::path childless_path();

}  // namespace ortlane::platform
