#include "tensorrt/settings.h"

#include <array>
#include <climits>

#include "core/text.h"
#include "runtime/provider_kind.h"

namespace ortlane::tensorrt {
namespace {

constexpr int kMaxBuilderLevel = 5;

/// The starts of the names that are ours to set, and what to use instead.
constexpr auto kReserved = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"trt_profile_", "Use max_batch, buckets, pad and ranges"},
    {"trt_engine_cache_", "Use cache_dir and cache_limit"},
    {"trt_timing_cache_", "Use cache_dir and cache_limit"},
    {"trt_fp16_enable", "Use precision"},
    {"trt_builder_optimization_level", "Use builder_level"},
    {"trt_engine_decryption_", "ortlane's cache holds plain engines"},
    {"trt_weight_stripped_", "ortlane's cache holds whole engines"},
    {"trt_dump_ep_context_", "ortlane's cache holds the engines"},
    {"trt_ep_context_", "ortlane's cache holds the engines"},
    {"trt_onnx_", "ortlane hands over the model itself"},
    {"trt_external_data_", "ortlane hands over the weights itself"},
});

/// As in "x:1x3x224x224,mask:1x32".
std::string list_shapes(const NamedRanges& ranges, Shape ShapeRange::* which) {
  std::vector<std::string> entries;
  for (const auto& [name, range] : ranges) {
    std::vector<std::string> sizes;
    for (const std::int64_t size : range.*which) sizes.push_back(std::to_string(size));
    entries.push_back(format("{}:{}", name, join(sizes, "x")));
  }
  return join(entries, ",");
}

}  // namespace

void check_options(const Options& options) {
  if (options.builder_level < 0 || options.builder_level > kMaxBuilderLevel) {
    fail(kInvalid, "builder_level must be from 0 to {}, not {}.", kMaxBuilderLevel,
         options.builder_level);
  }
  for (const auto& [name, range] : options.ranges) {
    const auto [min, opt, max] = range;
    // The provider reads sizes as `int`.
    if (!name.empty() && 0 <= min && min <= opt && opt <= max && max <= INT_MAX) continue;
    fail(kInvalid,
         "ranges needs a name, and sizes from 0 to {} in the order least, best, greatest. {} has "
         "{}, {}, {}.",
         INT_MAX, quote(name), min, opt, max);
  }
  for (const auto& entry : options.provider_options) {
    for (const auto& [start, advice] : kReserved) {
      if (!entry.first.starts_with(start)) continue;
      fail(kInvalid, "provider_options cannot set {}. {}.", printable(entry.first), advice);
    }
  }
}

Settings common_settings(const Options& options) {
  Settings settings = options.provider_options;
  std::erase_if(settings, [](const auto& entry) { return !is_tensorrt_option(entry.first); });
  const bool half = options.precision == Precision::fp16;
  settings["trt_fp16_enable"] = half ? "1" : "0";
  if (half) settings.try_emplace("trt_layer_norm_fp32_fallback", "1");
  settings["trt_builder_optimization_level"] = std::to_string(options.builder_level);
  // The provider's own graph ignores new inputs, and belongs to one thread.
  settings["trt_cuda_graph_enable"] = "0";
  // An engine's scratch then comes from our allocator, and counts towards memory_limit.
  settings.try_emplace("trt_context_memory_sharing_enable", "1");
  settings["trt_engine_cache_enable"] = "1";
  settings["trt_timing_cache_enable"] = "1";
  // Else files are named after the graph, whose name may be none that a file can have.
  settings["trt_engine_cache_prefix"] = "ortlane";
  // A relative one would be looked for among the engines.
  if (const auto table = settings.find("trt_int8_calibration_table_name");
      table != settings.end() && !table->second.empty()) {
    table->second = std::filesystem::absolute(table->second);
  }
  return settings;
}

Settings with_ranges(Settings settings, const NamedRanges& ranges) {
  if (ranges.empty()) return settings;
  settings["trt_profile_min_shapes"] = list_shapes(ranges, &ShapeRange::min);
  settings["trt_profile_opt_shapes"] = list_shapes(ranges, &ShapeRange::opt);
  settings["trt_profile_max_shapes"] = list_shapes(ranges, &ShapeRange::max);
  return settings;
}

Settings with_folder(Settings settings, const std::filesystem::path& folder) {
  settings["trt_engine_cache_path"] = folder;
  settings["trt_timing_cache_path"] = folder;
  return settings;
}

}  // namespace ortlane::tensorrt
