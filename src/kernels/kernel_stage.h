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

// Moves the state of many sequences into a batch and out of it. Each sequence's state is a dense
// tensor of its own, where the device computes, with size 1 on `axis`.

/// Takes "addresses", uint64 [rows], and "shape", int64 [rank], which is one sequence's and is read
/// on the host. Gives the batch, of `port`'s type. An address of 0 gives zeros.
std::shared_ptr<Stage> gather_stage(const Port& port, int axis, Device* device);

/// Takes "values", then "addresses" and "shape" as above, and has no output. An address of 0 is
/// skipped. Values of any other shape fail with `invalid_argument` before anything is written.
std::shared_ptr<Stage> scatter_stage(const Port& port, int axis, Device* device);

}  // namespace ortlane
