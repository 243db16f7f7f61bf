#pragma once

#include <filesystem>
#include <optional>

#include "ortlane/options.h"
#include "platform/files.h"

namespace ortlane {

/// What it takes to load a model again.
struct Recipe {
  std::filesystem::path file;                ///< Empty for one that came as bytes.
  std::optional<platform::FileStamp> stamp;  ///< Of the file, before it was read.
  Options options;  ///< As given, before any tuning. They point into no memory of the caller's.
};

}  // namespace ortlane
