#include "passes/custom_ops/kernels.h"

#include <cmath>

#include "core/text.h"
#include "device/portable.h"

namespace ortlane::custom_ops {
namespace {

// clang-format off
ORTLANE_PORTABLE(kConvolveText,
  /// The filters that share one thread, and so each value that it loads.
  constexpr std::int64_t kTile = 8;

  struct Window {
    std::int64_t in;
    std::int64_t out;
    std::int64_t kernel_size;
    std::int64_t stride;
    std::int64_t dilation;
    std::int64_t before;

    std::int64_t source(std::int64_t place, std::int64_t tap) const {
      return place * stride + tap * dilation - before;
    }
  };

  /// A column is a pixel of the output. A row is an image, a group, and a tile of its filters. So
  /// neighbouring threads read neighbouring values, and the same weights.
  template <class T>
  struct Convolve {
    const T* input;
    const T* weights;
    const T* bias;  ///< May be null.
    T* output;
    Window down;
    Window across;
    std::int64_t groups;
    std::int64_t channels;  ///< In a group, as are the next two.
    std::int64_t filters;
    std::int64_t tiles;

    template <int kCount>
    void compute(std::int64_t pixel, std::int64_t group, std::int64_t first, auto memory) const {
      const std::int64_t kernel_size = down.kernel_size * across.kernel_size;
      const std::int64_t plane = down.in * across.in;
      const std::int64_t group_start = group % groups * filters;
      const T* own[kCount];
      float sums[kCount];
      for (int index = 0; index < kCount; ++index) {
        // The last tile repeats its last filter, which costs less than a branch in the loop.
        const std::int64_t filter = first + index < filters ? first + index : filters - 1;
        own[index] = weights + (group_start + filter) * channels * kernel_size;
        sums[index] = bias ? static_cast<float>(memory.load(bias + group_start + filter)) : 0;
      }
      const std::int64_t line = pixel / across.out;
      for (std::int64_t high = 0; high < down.kernel_size; ++high) {
        const std::int64_t y = down.source(line, high);
        for (std::int64_t wide = 0; wide < across.kernel_size; ++wide) {
          const std::int64_t x = across.source(pixel - line * across.out, wide);
          if (y < 0 || y >= down.in || x < 0 || x >= across.in) continue;
          const T* values = input + group * channels * plane + y * across.in + x;
          for (std::int64_t channel = 0; channel < channels; ++channel) {
            const auto value = static_cast<float>(memory.load(values + channel * plane));
            const std::int64_t at = channel * kernel_size + high * across.kernel_size + wide;
            for (int index = 0; index < kCount; ++index) {
              sums[index] = fmaf(value, static_cast<float>(memory.load(own[index] + at)), sums[index]);
            }
          }
        }
      }
      for (int index = 0; index < kCount; ++index) {
        if (first + index >= filters) continue;
        const std::int64_t filter = group * filters + first + index;
        memory.store(output + filter * down.out * across.out + pixel, T(sums[index]));
      }
    }

    void operator()(Index column, Index row, auto memory) const {
      const auto pixel = static_cast<std::int64_t>(column);
      const auto group = static_cast<std::int64_t>(row) / tiles;  // Counted through all images.
      const std::int64_t first = (static_cast<std::int64_t>(row) - group * tiles) * kTile;
      if (filters == 1) return compute<1>(pixel, group, first, memory);
      compute<kTile>(pixel, group, first, memory);
    }
  };
)
// clang-format on

Window window_of(const Convolution& convolution, std::size_t index, Feeds feeds) {
  const Convolution::Axis& axis = convolution.axes.at(index);
  const auto size = [&](const TensorView& feed) {
    const Shape& shape = feed.shape();
    return index == 1 ? shape.back() : shape.size() == 4 ? shape[2] : 1;
  };
  Window window{size(feeds[0]), 0, size(feeds[1]), axis.stride, axis.dilation, axis.before};
  const std::int64_t reach = (window.kernel_size - 1) * axis.dilation + 1;
  std::int64_t padding = axis.before + axis.after;
  if (convolution.padding != Convolution::Padding::given) {
    const std::int64_t last_start = (window.in + axis.stride - 1) / axis.stride * axis.stride;
    padding = last_start - axis.stride + reach - window.in;
    const bool lower = convolution.padding == Convolution::Padding::same_lower;
    window.before = (padding + (lower ? 1 : 0)) / 2;
  }
  if (window.in + padding < reach) {
    fail(kInvalid, "The input {} is too small for the filters {}.", describe(feeds[0].shape()),
         describe(feeds[1].shape()));
  }
  window.out = (window.in + padding - reach) / axis.stride + 1;
  return window;
}

Shape convolved_shape(const Convolution& convolution, Feeds feeds) {
  const Shape& input = feeds[0].shape();
  const Shape& weights = feeds[1].shape();
  if (input.size() != weights.size() || input[1] != weights[1] * convolution.groups ||
      weights[0] % convolution.groups != 0 ||
      (feeds.size() > 2 && feeds[2].shape() != Shape{weights[0]})) {
    fail(kInvalid, "The input {} does not fit the filters {} in {} group(s), or their bias.",
         describe(input), describe(weights), convolution.groups);
  }
  Shape shape{input[0], weights[0]};
  if (input.size() == 4) shape.push_back(window_of(convolution, 0, feeds).out);
  shape.push_back(window_of(convolution, 1, feeds).out);
  return shape;
}

template <class T>
KernelOp convolve_in(const Convolution& convolution, std::string_view type) {
  const auto compute = [convolution](Feeds feeds, void* output, const Launch& launch) {
    const std::int64_t filters = feeds[1].shape()[0] / convolution.groups;
    const Convolve<T> body{static_cast<const T*>(feeds[0].data()),
                           static_cast<const T*>(feeds[1].data()),
                           feeds.size() > 2 ? static_cast<const T*>(feeds[2].data()) : nullptr,
                           static_cast<T*>(output),
                           window_of(convolution, 0, feeds),
                           window_of(convolution, 1, feeds),
                           convolution.groups,
                           feeds[1].shape()[1],
                           filters,
                           (filters + kTile - 1) / kTile};
    launch(&body, {static_cast<Index>(body.down.out * body.across.out),
                   static_cast<Index>(feeds[0].shape()[0] * body.groups * body.tiles)});
  };
  return {make_kernel<Convolve<T>>("convolution", format("Convolve<{}>", type), kConvolveText),
          [convolution](Feeds feeds) { return convolved_shape(convolution, feeds); }, compute};
}

}  // namespace

KernelOp convolve(const Convolution& convolution, DType dtype) {
  return dtype == DType::float16 ? convolve_in<Float16>(convolution, "Float16")
                                 : convolve_in<float>(convolution, "float");
}

}  // namespace ortlane::custom_ops
