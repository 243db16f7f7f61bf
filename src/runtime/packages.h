#pragma once

#include <filesystem>
#include <vector>

namespace ortlane {

/// The Python package folders that may hold ONNX Runtime and NVIDIA's libraries: those given to
/// `add_package_folder`, or if there are none, those of the Python environments in reach.
std::vector<std::filesystem::path> package_folders();

/// The entries of `folder` whose names start with `prefix`, the latest version first.
std::vector<std::filesystem::path> entries_starting(const std::filesystem::path& folder,
                                                    std::string_view prefix);

}  // namespace ortlane
