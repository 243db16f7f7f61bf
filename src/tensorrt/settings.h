#pragma once

// The options that ONNX Runtime's TensorRT provider is given.

#include <filesystem>
#include <map>
#include <string>

#include "tensorrt/profiles.h"

namespace ortlane::tensorrt {

using Settings = std::map<std::string, std::string>;
/// By the tensors' names. For a tensor that TensorRT takes as a shape, these are its values.
using NamedRanges = std::map<std::string, ShapeRange>;

/// Throws `invalid_argument` for values out of range, and for provider options that are ours to
/// set.
void check_options(const Options& options);

/// Those of every engine of a model, with the user's own.
Settings common_settings(const Options& options);

Settings with_ranges(Settings settings, const NamedRanges& ranges);

/// `folder` is where the provider keeps its engines and timings.
Settings with_folder(Settings settings, const std::filesystem::path& folder);

}  // namespace ortlane::tensorrt
