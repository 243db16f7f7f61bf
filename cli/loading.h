#pragma once

#include <filesystem>
#include <vector>

#include "ortlane/model.h"

namespace ortlane {

/// One model, or a pipeline of several with each option given to the part that it concerns. It
/// shows a progress bar on a terminal. An option that the library refuses throws `UsageError`.
Model load_with_flags(const std::vector<std::filesystem::path>& files, const Options& options);

}  // namespace ortlane
