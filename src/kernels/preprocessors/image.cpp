#include <algorithm>
#include <cmath>

#include "kernels/preprocess.h"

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
std::vector<float> channel_values(const PreprocessSpec& order, const std::string& name,
                                  double otherwise, Dimension& channels) {
  std::vector<float> values;
  for (const double value : order.setting(name, {otherwise})) {
    if (!std::isfinite(values.emplace_back(static_cast<float>(value)))) {
      order.refuse(format("{} holds {}, but must be finite in float32", name, value));
    }
  }
  const auto count = std::ssize(values);
  if (count > 1 && channels.size < 0) channels = {count, {}};
  if (count != 1 && (count == 0 || count != channels.size)) {
    order.refuse(format("{} has {} values. Give one, or one for each channel", name, count));
  }
  return values;
}

Settings read_settings(const PreprocessSpec& order, Dimension& channels) {
  order.allow_settings({"mean", "std", "bgr"});
  const auto bgr = order.setting("bgr", {0});
  if (bgr != std::vector{0.0} && bgr != std::vector{1.0}) order.refuse("bgr must be 0 or 1");
  Settings settings{channel_values(order, "mean", 0, channels),
                    channel_values(order, "std", 1, channels), bgr[0] != 0};
  if (std::ranges::count(settings.deviation, 0.0F) > 0) order.refuse("std must not be 0");
  if (settings.reversed && channels.size < 0) channels = {3, {}};
  if (settings.reversed && channels.size != 3) order.refuse("bgr needs 3 channels");
  return settings;
}

template <class T>
void normalize(const Settings& settings, const TensorView& pixels, T* planes,
               const Launch& launch) {
  if (pixels.size() == 0) return;
  const Shape& shape = pixels.shape();
  NormalizeImage<T> body{};
  body.pixels = static_cast<const std::uint8_t*>(pixels.data());
  body.planes = planes;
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
    launch(&body, {packs_for<T>(body.area), static_cast<Index>(shape[0])});
  }
}

}  // namespace

KernelStageSpec image(const PreprocessSpec& order) {
  auto dimensions = order.dimensions(4);
  if (dimensions.size() != 4) order.refuse("it gives [batch,channels,height,width]");
  const Settings settings = read_settings(order, dimensions[1]);
  KernelStageSpec operation = order.for_target_type([&]<class T>(std::string_view type) {
    KernelStageSpec typed{
        {make_kernel<NormalizeImage<T>>("image", format("NormalizeImage<{}>", type), kText)}};
    typed.compute = [settings](Feeds feeds, void* planes, const Launch& launch) {
      normalize(settings, feeds[0], static_cast<T*>(planes), launch);
    };
    return typed;
  });
  std::rotate(dimensions.begin() + 1, dimensions.begin() + 2, dimensions.end());
  operation.inputs = {tensor_port(order.target.name, DType::uint8, dimensions)};
  operation.check = [](Feeds feeds) {
    const Shape& pixels = feeds[0].shape();
    return Shape{pixels[0], pixels[3], pixels[1], pixels[2]};
  };
  return operation;
}

}  // namespace ortlane::preprocessors
