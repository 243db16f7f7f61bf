#pragma once

#include <filesystem>
#include <vector>

namespace ortlane {

/// Every file that a model names as external data, used or not. Empty for a model that cannot be
/// read, which a load has better words for. `base_dir` may be empty.
std::vector<std::filesystem::path> external_data_of(const std::filesystem::path& model,
                                                    const std::filesystem::path& base_dir);

}  // namespace ortlane
