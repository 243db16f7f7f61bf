#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "device/kernel.h"
#include "device/portable.h"

namespace ortlane::nodes {

// clang-format off
ORTLANE_PORTABLE(kLinkText,
  /// What a link makes of the value x, with its operand y and its numbers a and b.
  enum class Action : std::uint8_t {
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

  constexpr bool has_operand(Action action) {
    return action >= Action::add && action <= Action::divide_into;
  }

  constexpr int kMaxLinks = 6;
)
// clang-format on

struct Link {
  Action action = Action::none;
  float a = 0;
  float b = 0;
  /// The operand is a list that runs along the second axis of the chain's first feed.
  bool per_channel = false;
};

/// One kernel that takes its first feed through up to `kMaxLinks` links. The other feeds are their
/// operands, in order, and all broadcast as ONNX has it.
KernelOp chain_of(const std::vector<Link>& links, DType dtype);

}  // namespace ortlane::nodes
