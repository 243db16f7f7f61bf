#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "device/memory_budget.h"
#include "exec/stage.h"
#include "ortlane/options.h"
#include "runtime/model_source.h"

namespace ortlane::tensorrt {

/// Loads a model as a stage that sends each request to the engine for its shapes. Every engine is
/// built here, or taken from the cache, and listed in `report`.
std::unique_ptr<Stage> load_stage(std::shared_ptr<const Provider> provider,
                                  const ModelSource& source, std::shared_ptr<MemoryBudget> budget,
                                  const Options& options, Report& report);

struct ProfilePreview {
  std::int64_t min_rows = 0;  ///< All three are 0 if no input has rows.
  std::int64_t opt_rows = 0;
  std::int64_t max_rows = 0;
  /// All but the GPU and the versions of CUDA and TensorRT, which a load adds.
  std::string cache_key;
  /// All but the device, the stream and the folder of the caches.
  std::map<std::string, std::string> provider_options;
};

/// The ports of a model that has plugins or a precompiled engine, which no other provider opens.
std::optional<Signature> signature_if_tensorrt_only(const ModelSource& source,
                                                    const Options& options);

/// The engines that a load with these options would build. It needs neither a GPU nor TensorRT.
std::vector<ProfilePreview> preview_profiles(const ModelSource& source, const Options& options);

}  // namespace ortlane::tensorrt
