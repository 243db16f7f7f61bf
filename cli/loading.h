#pragma once

#include <filesystem>
#include <vector>

#include "commands.h"
#include "ortlane/model.h"

namespace ortlane {

/// Calls `load`, and throws `UsageError` for an option that it refuses.
template <class Load>
auto with_usage_errors(const Load& load) {
  try {
    return load();
  } catch (const Error& error) {
    // A fault in a file has another code.
    if (error.code() == ErrorCode::invalid_argument) throw UsageError(error.what());
    throw;
  }
}

/// One model, or a pipeline of several with each option given to the part that it concerns. It
/// shows a progress bar on a terminal. An option that the library refuses throws `UsageError`.
Model load_with_flags(const std::vector<std::filesystem::path>& files, const Options& options);

}  // namespace ortlane
