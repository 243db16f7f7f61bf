#pragma once

// Kernels of ours that take the place of nodes.

#include <array>
#include <cstdint>
#include <vector>

#include "device/kernel.h"
#include "device/portable.h"

namespace ortlane::custom_ops {

// clang-format off
ORTLANE_PORTABLE(kOpKindText,
  /// What a fused operation makes of the value x, with its operand y and its numbers a and b.
  enum class OpKind : std::uint8_t {
    none,
    add,            // x + y
    subtract,       // x - y
    subtract_from,  // y - x
    multiply,       // x * y
    divide,         // x / y
    divide_into,    // y / x
    relu,
    leaky_relu,     // With the slope a.
    clip,           // Between a and b.
    sigmoid,
    hard_sigmoid,   // Of a * x + b.
    hard_swish,
    tanh,
    gelu,
    swish,          // x * sigmoid(a * x)
  };

  constexpr bool has_operand(OpKind kind) {
    return kind >= OpKind::add && kind <= OpKind::divide_into;
  }

  constexpr int kMaxFusedOps = 6;
)
// clang-format on

struct FusedOp {
  OpKind kind = OpKind::none;
  float a = 0;
  float b = 0;
  /// The operand is a list that runs along the second axis of the group's first feed.
  bool per_channel = false;
};

/// One kernel that takes its first feed through up to `kMaxFusedOps` ops. The other feeds are their
/// operands, in order, and all broadcast as ONNX has it.
KernelOp fused_kernel(const std::vector<FusedOp>& ops, DType dtype);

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

}  // namespace ortlane::custom_ops
