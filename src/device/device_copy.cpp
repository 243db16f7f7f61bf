#include "ortlane/device_copy.h"

#include "device/buffer_pool.h"
#include "device/cuda/cuda_device.h"

namespace ortlane::detail {

Tensor copy_on_device(const Tensor& source) {
  Device& device = cuda::open_device(source.location().index);
  const auto pool =
      std::make_shared<BufferPool>(std::make_shared<MemoryBudget>(&device, 0), MemoryKind::device);
  pool->close();  // So the memory is freed with the copy.
  Tensor copy = DeviceResult::make(*pool, source.dtype(), source.shape());
  StreamHandle default_stream = nullptr;
  source.use_on(default_stream);
  if (source.size() > 0) {
    device.copy(Copy::on_device, copy.data(), source.data(), source.size_bytes(), default_stream);
  }
  copy.storage()->written_on(default_stream);
  device.synchronize_stream(default_stream);
  return copy;
}

}  // namespace ortlane::detail
