#pragma once

// For work on the compiler itself: docs/compiler.md says what the folder gets.

#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

#include "core/text.h"
#include "platform/process.h"

namespace ortlane::compiler {

inline std::optional<std::filesystem::path> dump_folder() {
  const auto folder = platform::environment("ORTLANE_COMPILER_DUMP");
  return folder ? std::optional(path_from_utf8(*folder)) : std::nullopt;
}

/// `text` is called only if there is a folder.
template <class Text>
void dump(const std::string& file, const Text& text) {
  if (const auto folder = dump_folder()) std::ofstream(*folder / file) << text();
}

}  // namespace ortlane::compiler
