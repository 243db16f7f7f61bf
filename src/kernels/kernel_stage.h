#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "device/kernel.h"
#include "exec/stage.h"

namespace ortlane {

/// One for each input, of its declared type and sizes. Only a `by_value` one may be read.
using Feeds = std::span<const TensorView>;

/// Launches the operation's kernel, whose struct `arguments` must be.
using Launch = std::function<void(const void* arguments, Grid grid)>;

/// What one kernel computes, apart from where.
struct Operation {
  Kernel kernel;
  std::vector<Port> inputs{};
  std::optional<Port> output{};
  std::vector<FeedRole> roles{};  ///< Empty if the kernel reads them all.
  /// Checks the feeds against each other, and gives the output's shape.
  std::function<Shape(Feeds feeds)> check{};
  std::function<void(Feeds feeds, void* output, const Launch& launch)> compute{};
};

Port tensor_port(std::string name, DType dtype, std::optional<std::vector<Dimension>> shape);

/// Runs `operation` on `device`, where its kernel is loaded now, or else on the CPU.
std::shared_ptr<Stage> kernel_stage(Operation operation, Device* device);

}  // namespace ortlane
