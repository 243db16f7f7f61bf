#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "device/kernel.h"
#include "exec/stage.h"

namespace ortlane {

/// A computation with ports. Its feeds have their declared types and sizes.
struct KernelStageSpec : KernelOp {
  std::vector<Port> inputs{};
  std::optional<Port> output{};
  std::vector<FeedRole> roles{};  ///< Empty if the kernel reads them all.
};

Port tensor_port(std::string name, DType dtype, std::optional<std::vector<Dimension>> shape);

/// Runs `operation` on `device`, where its kernel is loaded now, or else on the CPU.
std::shared_ptr<Stage> kernel_stage(KernelStageSpec operation, Device* device);

}  // namespace ortlane
