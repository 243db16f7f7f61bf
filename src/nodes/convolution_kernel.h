#pragma once

#include <array>
#include <cstdint>

#include "device/kernel.h"

namespace ortlane::nodes {

/// The attributes of a Conv over an image. One over a line leaves the first axis as it starts out.
struct Convolution {
  enum class Padding { given, same_upper, same_lower };

  struct Axis {
    std::int64_t stride = 1;
    std::int64_t dilation = 1;
    std::int64_t before = 0;
    std::int64_t after = 0;
  };

  std::array<Axis, 2> axes{};
  Padding padding = Padding::given;
  std::int64_t groups = 1;
};

/// A direct convolution of any size, which needs no plan. It sums in float32, with no tensor cores.
/// Its feeds are Conv's, and the weights have three or four axes.
KernelOp convolve(const Convolution& convolution, DType dtype);

}  // namespace ortlane::nodes
