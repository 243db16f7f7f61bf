#pragma once

// The shapes that each engine is built for. ONNX Runtime uses one profile of an engine, so every
// range of batch sizes has an engine, and a session, of its own.

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "exec/stage.h"

namespace ortlane::tensorrt {

struct ShapeRange {
  Shape min;
  Shape opt;
  Shape max;
};

struct Profile {
  DimensionRange rows{0, 0, 0};  ///< Zeros if no input has rows.
  /// By index, the inputs that have an open dimension and that a node reads.
  std::map<std::size_t, ShapeRange> inputs{};
};

/// From 1 to `max_batch` without a gap. Each ends at a bucket, and is optimised for that.
std::vector<DimensionRange> batch_ranges(const Options& options);

/// Ascending. Throws `invalid_argument` for an open dimension that no option gives a range.
std::vector<Profile> make_profiles(const std::shared_ptr<Stage>& model,
                                   const std::set<std::string, std::less<>>& used_names,
                                   const Options& options);

/// The index of the profile that holds the request. Throws `invalid_argument` if none does.
std::size_t find_profile(std::span<const Profile> profiles, const Signature& signature,
                         const Request& request);

// What ONNX Runtime's TensorRT provider is told, and what it answers.

inline constexpr const char* kProviderName = "TensorrtExecutionProvider";

// The provider's errors have one code, so these words tell those that can be mended.
inline constexpr std::string_view kEngineRejected = "could not deserialize engine from cache";
inline constexpr std::string_view kTimingsRejected = "could not create timing cache";
inline constexpr std::string_view kRangesWanted = "has no associated shape profiles provided: ";
inline constexpr std::string_view kAxesWanted = " has no shape specified. ";

using Settings = std::map<std::string, std::string>;
/// By the tensors' names. For a tensor that TensorRT takes as a shape, these are its values.
using NamedRanges = std::map<std::string, ShapeRange>;

/// Throws `invalid_argument` for values out of range, and for provider options that are ours to
/// set.
void check_options(const Options& options);

/// Those of every engine of a model of this size, with the user's own.
Settings common_settings(const Options& options, std::size_t model_bytes = 0);

Settings with_ranges(Settings settings, const NamedRanges& ranges);

/// `folder` is where the provider keeps its engines and timings.
Settings with_folder(Settings settings, const std::filesystem::path& folder);

}  // namespace ortlane::tensorrt
