#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "ortlane/export.h"

struct OrtApiBase;

namespace ortlane {

/// ortlane's own version, such as "0.1.0".
ORTLANE_API std::string_view version();

/// Adds a Python `site-packages` folder to search for ONNX Runtime and NVIDIA's libraries, ahead
/// of those that ortlane finds itself. It loads nothing.
ORTLANE_API void add_package_folder(const std::filesystem::path& folder);

/// Makes ortlane use the copy of ONNX Runtime that the program links: pass `OrtGetApiBase()`.
/// Throws if a model has already been loaded with another copy.
ORTLANE_API void use_runtime(const OrtApiBase* base);

}  // namespace ortlane
