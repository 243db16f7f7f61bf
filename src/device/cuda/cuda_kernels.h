#pragma once

#include <map>
#include <mutex>
#include <string>

#include "device/cuda/driver.h"
#include "device/kernel.h"

namespace ortlane::cuda {

/// Our kernels on one GPU, each compiled once and kept. Its context must be current for each call.
class Kernels {
 public:
  explicit Kernels(CUdevice device) : device_(device) {}

  CUfunction load(const Kernel& kernel);
  static void launch(CUfunction function, const void* arguments, Grid grid, CUstream stream);

 private:
  int architecture() const;

  CUdevice device_;
  std::mutex mutex_;
  std::map<std::string, CUfunction> by_source_;
};

}  // namespace ortlane::cuda
