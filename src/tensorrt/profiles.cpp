#include "tensorrt/profiles.h"

#include <algorithm>
#include <array>
#include <climits>

#include "batching/proof/find_layout.h"
#include "core/shapes.h"
#include "core/text.h"
#include "runtime/providers.h"

namespace ortlane::tensorrt {
namespace {

// Up to here a batch is bound by its launches, and wants other kernels than a large one.
constexpr std::int64_t kSmallRows = 4;
// An engine takes minutes to build, so by default one serves several buckets.
constexpr std::int64_t kGrowth = 4;

std::vector<std::int64_t> default_tops(std::int64_t max_batch) {
  std::vector<std::int64_t> tops{max_batch > kSmallRows ? kSmallRows : 1};
  for (auto top = kSmallRows * kGrowth; 2 * top <= max_batch; top *= kGrowth) tops.push_back(top);
  return tops;
}

/// The rows of the model by itself, without the ports that its preprocessors add.
std::optional<RowLayout> rows_of(const std::shared_ptr<Stage>& model, Options options) {
  const Signature& signature = model->signature();
  std::erase_if(options.batch_axis, [&](const auto& entry) {
    return std::ranges::count(signature.inputs, entry.first, &Port::name) == 0 &&
           std::ranges::count(signature.outputs, entry.first, &Port::name) == 0;
  });
  for (const Port& input : signature.inputs) {
    if (options.preprocess.contains(input.name)) options.batch_axis[input.name] = 0;
  }
  return guess_row_layout(StageGraph::of(model), options);
}

/// Finds each open dimension its range in the options.
class RangeFinder {
 public:
  explicit RangeFinder(const Options& options) : options_(options) {}

  /// `batch` is the range of `max_batch`, for the axis that has the rows.
  DimensionRange range_of(const Port& input, int axis, const DimensionRange* batch) {
    const Dimension& dimension = (*input.shape)[axis];
    if (dimension.size >= 0) return {dimension.size, dimension.size, dimension.size};
    const std::string place = format("{}[{}]", input.name, axis);
    auto given = options_.ranges.find(place);
    if (given == options_.ranges.end()) given = options_.ranges.find(dimension.name);
    const auto padded = options_.pad.find(dimension.name);
    const bool is_padded = padded != options_.pad.end() && !padded->second.empty();
    if (given != options_.ranges.end()) {
      if (batch != nullptr) {
        fail(kInvalid,
             "ranges names {}, which is the batch axis of input {}. Use buckets for that.",
             quote(given->first), quote(input.name));
      }
      if (is_padded) check_holds(given->second, padded->second, dimension.name);
      found_.insert({place, dimension.name});
      return given->second;
    }
    if (batch != nullptr) return *batch;
    if (is_padded) {
      const auto [least, most] = std::ranges::minmax(padded->second);
      // A call that padding would change runs at its own length.
      return {options_.assume_exact_padding ? least : 1, most, most};
    }
    fail(kInvalid,
         "TensorRT needs the sizes of axis {} of input {}, which is {}. Give {} its least and "
         "greatest in ranges, or use max_batch or pad.",
         axis, quote(input.name), describe(input),
         quote(dimension.name.empty() ? place : dimension.name));
  }

  void check_all_found() const {
    for (const auto& entry : options_.ranges) {
      if (found_.contains(entry.first)) continue;
      fail(kInvalid,
           "ranges names {}, which is no open dimension of an input. Give a dimension's name, or "
           "an input and its axis, as in \"x[2]\".",
           quote(entry.first));
    }
  }

 private:
  static void check_holds(const DimensionRange& range, const Shape& sizes,
                          const std::string& name) {
    const auto [least, most] = std::ranges::minmax(sizes);
    if (least >= range.min && most <= range.max) return;
    fail(kInvalid, "ranges gives {} the sizes {} to {}, but pad has {}. Widen the range.",
         quote(name), range.min, range.max, describe(sizes));
  }

  const Options& options_;
  std::set<std::string> found_;
};

bool needs_profile(const Port& input) {
  if (!is_numeric_tensor(input)) return false;
  if (input.shape) return !fixed_shape(input);
  fail(ErrorCode::unsupported,
       "TensorRT needs the rank of input {}, which the model does not state. Export it with one.",
       quote(input.name));
}

/// The first axis of `shape` that is outside, if any.
std::optional<std::size_t> stray_axis(const Shape& shape, const Shape& min, const Shape& max) {
  for (std::size_t axis = 0; axis < min.size() && axis < shape.size(); ++axis) {
    if (shape[axis] < min[axis] || shape[axis] > max[axis]) return axis;
  }
  return std::nullopt;
}

[[noreturn]] void refuse_shapes(std::span<const Profile> profiles, const Signature& signature,
                                const Request& request) {
  for (const auto& [index, least] : profiles.front().inputs) {
    if (request.feeds[index] == nullptr) continue;
    const Shape& shape = request.feeds[index]->tensor().shape();
    const Shape& max = profiles.back().inputs.at(index).max;
    if (const auto axis = stray_axis(shape, least.min, max)) {
      fail(kInvalid,
           "Input {} is {}, but TensorRT's engines take {} to {} on axis {}. Load the model with "
           "more room in ranges, pad or max_batch.",
           quote(signature.inputs[index].name), describe(shape), least.min[*axis], max[*axis],
           *axis);
    }
  }
  fail(kInvalid, "No engine of TensorRT takes {}. Give each input the same number of rows.",
       printable(describe_feeds(request)));
}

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
    entries.push_back(format("{}:{}", name, join_sizes(range.*which, "x")));
  }
  return join(entries, ",");
}

}  // namespace

std::vector<DimensionRange> batch_ranges(const Options& options) {
  std::set<std::int64_t> tops{options.max_batch};
  const auto chosen = options.buckets.empty() ? default_tops(options.max_batch) : options.buckets;
  tops.insert(chosen.begin(), chosen.end());
  std::vector<DimensionRange> ranges;
  for (const std::int64_t top : tops) {
    ranges.push_back({ranges.empty() ? 1 : ranges.back().max + 1, top, top});
  }
  return ranges;
}

std::vector<Profile> make_profiles(const std::shared_ptr<Stage>& model,
                                   const std::set<std::string, std::less<>>& used_names,
                                   const Options& options) {
  const std::vector<Port>& inputs = model->signature().inputs;
  const std::optional<RowLayout> layout = rows_of(model, options);
  const std::int64_t fixed = layout ? layout->fixed_rows : 0;
  const bool batched = layout && options.max_batch > 0;
  RangeFinder finder(options);
  std::vector<Profile> profiles;
  for (const DimensionRange& batch : batched&& fixed == 0
                                         ? batch_ranges(options)
                                         : std::vector{DimensionRange{fixed, fixed, fixed}}) {
    Profile& profile = profiles.emplace_back(Profile{.rows = batch});
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      const Port& input = inputs[index];
      if (!used_names.contains(input.name) || !needs_profile(input)) continue;
      ShapeRange& shapes = profile.inputs[index];
      for (int axis = 0; axis < std::ssize(*input.shape); ++axis) {
        const bool has_rows = layout && layout->feeds[index] == axis;
        const auto range = finder.range_of(input, axis, has_rows && batched ? &batch : nullptr);
        if (has_rows) profile.rows = range;
        shapes.min.push_back(range.min);
        shapes.opt.push_back(range.opt);
        shapes.max.push_back(range.max);
      }
    }
  }
  finder.check_all_found();
  return profiles;
}

std::size_t find_profile(std::span<const Profile> profiles, const Signature& signature,
                         const Request& request) {
  const auto is_inside = [&](const auto& entry) {
    const Input* feed = request.feeds[entry.first];
    return feed == nullptr ||
           !stray_axis(feed->tensor().shape(), entry.second.min, entry.second.max);
  };
  for (std::size_t index = 0; index < profiles.size(); ++index) {
    if (std::ranges::all_of(profiles[index].inputs, is_inside)) return index;
  }
  refuse_shapes(profiles, signature, request);
}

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

Settings common_settings(const Options& options, std::size_t model_bytes) {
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
  // The provider otherwise puts the weights into one protobuf, and does not notice its limit of
  // 2 GiB. The option needs TensorRT 10.13.
  constexpr std::size_t kMostForProtobuf = std::size_t{2000} << 20U;
  if (model_bytes > kMostForProtobuf) settings.try_emplace("trt_load_user_initializer", "1");
  // A relative one would be looked for among the engines.
  if (const auto table = settings.find("trt_int8_calibration_table_name");
      table != settings.end() && !table->second.empty()) {
    table->second = to_utf8(std::filesystem::absolute(path_from_utf8(table->second)));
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
  settings["trt_engine_cache_path"] = to_utf8(folder);
  settings["trt_timing_cache_path"] = to_utf8(folder);
  return settings;
}

}  // namespace ortlane::tensorrt
