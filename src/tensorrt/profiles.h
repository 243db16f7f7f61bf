#pragma once

// The shapes that each engine is built for. ONNX Runtime uses one profile of an engine, so every
// range of batch sizes has an engine, and a session, of its own.

#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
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

}  // namespace ortlane::tensorrt
