#include <algorithm>
#include <cmath>

#include "kernels/preprocess.h"
#include "kernels/resize.h"

namespace ortlane::preprocessors {
namespace {

// clang-format off
ORTLANE_PORTABLE(kText,
  /// The means and deviations travel as arguments, so more channels take more launches.
  constexpr Index kLaunchChannels = 16;

  /// A row is one image, and a column is one pack of its pixels.
  template <class T>
  struct NormalizeImage {
    const std::uint8_t* pixels;
    T* planes;
    Index area;
    Index channels;
    Index first_channel;
    Index end_channel;
    bool reversed;
    float mean[kLaunchChannels];
    float deviation[kLaunchChannels];

    void operator()(Index column, Index image, auto memory) const {
      const Index first = column * Pack<T>::kSize;
      const Index left = area - first;
      for (Index channel = first_channel; channel < end_channel; ++channel) {
        const std::uint8_t* from = pixels + (image * area + first) * channels +
                                   (reversed ? channels - 1 - channel : channel);
        // Apart from the arithmetic, so that the loads overlap and a CPU divides in vectors.
        float values[Pack<T>::kSize];
        for (Index index = 0; index < Pack<T>::kSize; ++index) {
          values[index] = index < left ? memory.load(from + index * channels) : 0;
        }
        for (float& value : values) {
          value = (value / 255.0F - mean[channel - first_channel]) /
                  deviation[channel - first_channel];
        }
        Pack<T> pack;
        for (Index index = 0; index < Pack<T>::kSize; ++index) pack.values[index] = T(values[index]);
        store_pack(planes + (image * channels + channel) * area + first, pack, left, memory);
      }
    }
  };
)
// clang-format on

struct Settings {
  std::vector<float> mean;
  std::vector<float> deviation;
  bool reversed = false;
};

/// Reads one value, or one for each channel. Open `channels` take their size from it.
std::vector<float> channel_values(const ProcessorSpec& spec, const std::string& name,
                                  double otherwise, Dimension& channels) {
  std::vector<float> values;
  for (const double value : spec.numbers(name, {otherwise})) {
    if (!std::isfinite(values.emplace_back(static_cast<float>(value)))) {
      spec.refuse(format("{} holds {}, but must be finite in float32", name, value));
    }
  }
  const auto count = std::ssize(values);
  if (count > 1 && channels.size < 0) channels = {count, {}};
  if (count != 1 && (count == 0 || count != channels.size)) {
    spec.refuse(format("{} has {} values. Give one, or one for each channel", name, count));
  }
  return values;
}

Settings read_settings(const ProcessorSpec& spec, Dimension& channels) {
  spec.allow_settings({"mean", "std", "bgr", "size", "fit", "sampling", "fill", "antialias"});
  Settings settings{channel_values(spec, "mean", 0, channels),
                    channel_values(spec, "std", 1, channels), spec.flag("bgr")};
  if (std::ranges::count(settings.deviation, 0.0F) > 0) spec.refuse("std must not be 0");
  if (settings.reversed && channels.size < 0) channels = {3, {}};
  if (settings.reversed && channels.size != 3) spec.refuse("bgr needs 3 channels");
  return settings;
}

void fix_size(const ProcessorSpec& spec, Dimension& dimension, std::int64_t size) {
  if (dimension.size >= 0 && dimension.size != size) {
    spec.refuse(format("size has {} where the input has {}", size, dimension.size));
  }
  dimension = {size, {}};
}

template <class T>
void normalize(const Settings& settings, const KernelCall& call) {
  const TensorView& pixels = call.feeds[0];
  if (pixels.size() == 0) return;
  const Shape& shape = pixels.shape();
  NormalizeImage<T> body{};
  body.pixels = static_cast<const std::uint8_t*>(pixels.data());
  body.planes = static_cast<T*>(call.outputs[0]);
  body.area = shape[1] * shape[2];
  body.channels = shape[3];
  body.reversed = settings.reversed;
  for (; body.first_channel < body.channels; body.first_channel = body.end_channel) {
    body.end_channel = std::min(body.first_channel + kLaunchChannels, body.channels);
    for (Index channel = body.first_channel; channel < body.end_channel; ++channel) {
      const Index slot = channel - body.first_channel;
      body.mean[slot] = settings.mean[channel % settings.mean.size()];
      body.deviation[slot] = settings.deviation[channel % settings.deviation.size()];
    }
    call.launch(0, &body, {packs_for<T>(body.area), static_cast<Index>(shape[0])});
  }
}

}  // namespace

KernelStageSpec image(const ProcessorSpec& spec) {
  auto dimensions = spec.dimensions(4);
  if (dimensions.size() != 4) spec.refuse("it gives [batch,channels,height,width]");
  const Settings settings = read_settings(spec, dimensions[1]);
  if (const auto resize = read_resize_settings(spec)) {
    fix_size(spec, dimensions[2], resize->height);
    fix_size(spec, dimensions[3], resize->width);
  }
  KernelStageSpec operation = spec.for_target_type([&]<class T>(std::string_view type) {
    KernelStageSpec typed{
        {make_kernel<NormalizeImage<T>>("image", format("NormalizeImage<{}>", type), kText)}};
    typed.compute = [settings](const KernelCall& call) { normalize<T>(settings, call); };
    return typed;
  });
  std::rotate(dimensions.begin() + 1, dimensions.begin() + 2, dimensions.end());
  operation.inputs = {tensor_port(spec.target().name, DType::uint8, dimensions)};
  operation.check = [](Feeds feeds) {
    const Shape& pixels = feeds[0].shape();
    return std::vector<Shape>{{pixels[0], pixels[3], pixels[1], pixels[2]}};
  };
  return operation;
}

}  // namespace ortlane::preprocessors
