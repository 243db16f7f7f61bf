#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ortlane/options.h"
#include "runtime/model_source.h"

namespace ortlane::tensorrt {

struct ProfilePreview {
  std::int64_t min_rows = 0;  ///< All three are 0 if no input has rows.
  std::int64_t opt_rows = 0;
  std::int64_t max_rows = 0;
  /// All but the GPU and the versions of CUDA and TensorRT, which a load adds.
  std::string cache_key;
  /// All but the device, the stream and the folder of the caches.
  std::map<std::string, std::string> provider_options;
};

/// The engines that a load with these options would build. It needs neither a GPU nor TensorRT.
std::vector<ProfilePreview> preview_profiles(const ModelSource& source, const Options& options);

}  // namespace ortlane::tensorrt
