#include "device/cuda/cuda_kernels.h"

#include <array>

#include "core/text.h"
#include "device/cuda/cuda_device.h"
#include "device/cuda/nvrtc.h"
#include "device/device.h"

namespace ortlane::cuda {

int Kernels::architecture() const {
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, device_), "read the GPU's architecture");
    return value;
  };
  return 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

CUfunction Kernels::load(const Kernel& kernel) {
  std::unique_lock lock(mutex_);
  if (const auto found = by_source_.find(kernel.source); found != by_source_.end()) {
    return found->second;
  }
  const Nvrtc nvrtc = Nvrtc::find(driver_version());
  lock.unlock();  // Other kernels compile meanwhile.
  const std::string image = nvrtc.compile(kernel, architecture());
  lock.lock();
  if (const auto found = by_source_.find(kernel.source); found != by_source_.end()) {
    return found->second;
  }
  const std::shared_lock no_capture(capture_lock());
  CUmodule module = nullptr;
  check(driver().cuModuleLoadData(&module, image.data()), "load a kernel");
  // Under lazy loading it is this call that puts the code on the GPU, so no launch has to.
  CUfunction function = nullptr;
  check(driver().cuModuleGetFunction(&function, module, kernel.name.c_str()), "load a kernel");
  return by_source_[kernel.source] = function;
}

void Kernels::launch(CUfunction function, const void* arguments, Grid grid, CUstream stream) {
  std::uint64_t items = grid.items();
  const std::uint64_t blocks = (items + Kernel::kBlockThreads - 1) / Kernel::kBlockThreads;
  if (blocks > INT32_MAX) {
    fail(ErrorCode::invalid_argument, "{} items are too many for one launch. Split the batch.",
         items);
  }
  std::array<void*, 3> parameters{const_cast<void*>(arguments), &grid.columns, &items};
  check(driver().cuLaunchKernel(function, static_cast<unsigned>(blocks), 1, 1,
                                Kernel::kBlockThreads, 1, 1, 0, stream, parameters.data(), nullptr),
        "launch a kernel");
}

}  // namespace ortlane::cuda
