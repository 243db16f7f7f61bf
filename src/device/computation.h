#pragma once

#include <functional>
#include <span>

#include "device/kernel.h"

namespace ortlane {

/// A kernel's inputs, which lie where it computes. The host may read only those meant for it.
using Feeds = std::span<const TensorView>;

/// Launches the computation's kernel, whose struct `arguments` must be.
using Launch = std::function<void(const void* arguments, Grid grid)>;

/// What one kernel computes, apart from where.
struct KernelOp {
  Kernel kernel;
  /// Checks the feeds against each other, and gives the output's shape.
  std::function<Shape(Feeds feeds)> check{};
  std::function<void(Feeds feeds, void* output, const Launch& launch)> compute{};
};

}  // namespace ortlane
