#pragma once

// Keeps a file that the command writes from replacing one that it needs.

#include <filesystem>
#include <string_view>

#include "ortlane/options.h"

namespace ortlane {

/// A file to be written, and the flag that names it.
struct OutputFile {
  std::string_view flag;
  std::filesystem::path path;

  /// Throws `UsageError` if `other` is the same file, under any name. `role` says what it is.
  void refuse_to_overwrite(const std::filesystem::path& other, std::string_view role) const;
  /// The same for a model, its external data, and the files that its options name.
  void refuse_to_overwrite_model(const std::filesystem::path& model, const Options& options) const;
};

}  // namespace ortlane
