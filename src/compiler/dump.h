#pragma once

// For work on the compiler itself: docs/compiler.md says what the folder gets.

#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

#include "platform/process.h"

namespace ortlane::compiler {

inline std::optional<std::filesystem::path> dump_folder() {
  return platform::environment("ORTLANE_COMPILER_DUMP");
}

/// `text` is called only if there is a folder.
template <class Text>
void dump(const std::string& file, const Text& text) {
  if (const auto folder = dump_folder()) std::ofstream(*folder / file) << text();
}

}  // namespace ortlane::compiler
