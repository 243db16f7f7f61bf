#include "device/cuda/module.h"

#include "core/errors.h"
#include "device/cuda/driver.h"

namespace ortlane::cuda {

DeviceTraits traits_of(int index) {
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, index), "find the GPU");
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, device), "read the GPU's properties");
    return value;
  };
  return {10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
              attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
}

Module::Module(Device& device, const std::string& image, const std::string& name, LaunchShape shape)
    : device_(device), shape_(shape) {
  const DeviceGuard current(device_);
  try {
    const std::shared_lock no_capture(capture_lock());
    CUmodule module = nullptr;
    check(driver().cuModuleLoadData(&module, image.data()), "load a kernel");
    module_ = module;
    CUfunction function = nullptr;
    check(driver().cuModuleGetFunction(&function, module, name.c_str()), "load a kernel");
    function_ = function;
    check(driver().cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      static_cast<int>(shape.shared_bytes)),
          "give a kernel its shared memory");
  } catch (...) {
    unload();
    throw;
  }
}

Module::~Module() { unload(); }

void Module::unload() noexcept {
  if (module_ == nullptr) return;
  ignore_errors([&] {
    const DeviceGuard current(device_);
    const std::shared_lock no_capture(capture_lock());
    driver().cuModuleUnload(static_cast<CUmodule>(module_));
  });
}

void Module::launch(std::span<const std::uint64_t> arguments, bool overlaps,
                    StreamHandle stream) const {
  CUlaunchAttribute overlap{};
  overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{shape_.blocks,
                              1,
                              1,
                              shape_.threads,
                              1,
                              1,
                              shape_.shared_bytes,
                              static_cast<CUstream>(stream),
                              &overlap,
                              overlaps ? 1U : 0U};
  void* parameter = const_cast<std::uint64_t*>(arguments.data());
  const DeviceGuard current(device_);
  check(driver().cuLaunchKernelEx(&config, static_cast<CUfunction>(function_), &parameter, nullptr),
        "launch a kernel");
}

}  // namespace ortlane::cuda
