#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "device/cuda/driver.h"
#include "device/device.h"
#include "device/kernel.h"

namespace ortlane::cuda {

/// Takes over a captured graph: reads what it does, and makes it ready to launch.
std::unique_ptr<GraphExec> adopt_graph(Device& device, CUgraph captured);

/// A green context with all of the GPU's multiprocessors, or null if the driver has none that
/// isolates captures. The primary context must be current.
///
/// While a stream of the primary context is being captured, CUDA fails every wait on the whole
/// device, on any thread, and the capture with it. A capture on a green context's stream is
/// invisible to those waits, and its graph replays on any stream. CUDA does not promise that, so
/// this function tries it first.
CUgreenCtx open_capture_context(CUdevice device);

/// Our kernels on one GPU, each compiled once and kept. Its context must be current for each call.
class Kernels {
 public:
  explicit Kernels(int index) : index_(index) {}

  CUfunction load(const Kernel& kernel);
  static void launch(CUfunction function, const void* arguments, Grid grid, CUstream stream);

 private:
  int index_;
  std::mutex mutex_;
  std::map<std::string, CUfunction> by_source_;
};

}  // namespace ortlane::cuda
