#include "device/results.h"

#include <algorithm>

#include "core/errors.h"

namespace ortlane {
namespace {

class PinnedStorage final : public Storage {
 public:
  explicit PinnedStorage(std::shared_ptr<Buffer> buffer) : buffer_(std::move(buffer)) {}
  bool pinned() const override { return true; }

 private:
  std::shared_ptr<Buffer> buffer_;
};

}  // namespace

Tensor pinned_tensor(BufferPool& pinned, DType dtype, Shape shape) {
  auto buffer = pinned.acquire(tensor_bytes(dtype, shape));
  TensorView view(buffer->data(), dtype, std::move(shape));
  return {std::move(view), std::make_shared<PinnedStorage>(std::move(buffer))};
}

Tensor DeviceResult::make(BufferPool& pool, DType dtype, Shape shape) {
  auto buffer = pool.acquire(tensor_bytes(dtype, shape));
  TensorView view(buffer->data(), dtype, std::move(shape), buffer->device().location());
  return {std::move(view), std::make_shared<DeviceResult>(std::move(buffer))};
}

void DeviceResult::written_on(StreamHandle stream) {
  const std::lock_guard lock(mutex_);
  ready().record(stream);
}

DeviceResult::~DeviceResult() {
  ignore_errors([&] {
    for (std::size_t index = 0; index < users_.size(); ++index) {
      buffer_->fence(index + 1).record(users_[index]);
    }
  });
}

void DeviceResult::use_on(StreamHandle stream) {
  const std::lock_guard lock(mutex_);
  ready().stream_wait(stream);
  if (std::ranges::find(users_, stream) == users_.end()) users_.push_back(stream);
}

void DeviceResult::download(const TensorView& tensor, void* to) {
  const Stream stream(buffer_->device());
  {
    const std::lock_guard lock(mutex_);
    ready().stream_wait(stream.handle());
  }
  stream.copy(Copy::download, to, tensor.data(), tensor.size_bytes());
  stream.finish();
}

}  // namespace ortlane
