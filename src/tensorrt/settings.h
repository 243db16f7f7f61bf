#pragma once

// What ONNX Runtime's TensorRT provider is told, and what it answers.

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "tensorrt/profiles.h"

namespace ortlane::tensorrt {

inline constexpr const char* kProviderName = "TensorrtExecutionProvider";

// The provider's errors have one code, so these words tell those that can be mended.
inline constexpr std::string_view kEngineRejected = "could not deserialize engine from cache";
inline constexpr std::string_view kTimingsRejected = "could not create timing cache";
inline constexpr std::string_view kRangesWanted = "has no associated shape profiles provided: ";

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
