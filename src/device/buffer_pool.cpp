#include "device/buffer_pool.h"

#include <algorithm>

#include "core/errors.h"

namespace ortlane {
namespace {

// Freeing can wait on the whole device, so it is left to `trim` unless this much lies idle.
constexpr std::size_t kMaxIdleBytes = std::size_t{2} << 30U;
constexpr std::size_t kMinBuffer = 4096;

class PinnedStorage final : public Storage {
 public:
  explicit PinnedStorage(std::shared_ptr<Buffer> buffer) : buffer_(std::move(buffer)) {}
  bool pinned() const override { return true; }

 private:
  std::shared_ptr<Buffer> buffer_;
};

}  // namespace

Buffer::~Buffer() {
  ignore_errors([&] { std::ranges::for_each(fences_, &Event::synchronize); });
}

Event& Buffer::fence(std::size_t index) {
  while (fences_.size() <= index) fences_.emplace_back(device());
  return fences_[index];
}

bool Buffer::fences_done() const { return std::ranges::all_of(fences_, &Event::done); }

std::unique_ptr<Buffer> BufferPool::take_idle(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  auto& buffers = idle_[bytes];
  // The latest comes first: it is the likeliest to be in the processor's cache.
  for (auto at = buffers.rbegin(); at != buffers.rend(); ++at) {
    if (!(*at)->fences_done()) continue;
    auto buffer = std::move(*at);
    buffers.erase(std::next(at).base());
    idle_bytes_ -= bytes;
    return buffer;
  }
  return nullptr;
}

std::shared_ptr<Buffer> BufferPool::acquire(std::size_t bytes) {
  bytes = size_class(std::max(bytes, kMinBuffer));
  auto buffer = take_idle(bytes);
  if (!buffer) buffer = std::make_unique<Buffer>(budget_, kind_, bytes);
  lent_bytes_ += bytes;
  return {buffer.release(), [pool = shared_from_this()](Buffer* lent) {
            pool->put_back(std::unique_ptr<Buffer>(lent));
          }};
}

void BufferPool::put_back(std::unique_ptr<Buffer> buffer) noexcept {
  const std::size_t bytes = buffer->size();
  lent_bytes_ -= bytes;
  ignore_errors([&] {
    const std::lock_guard lock(mutex_);
    if (closed_ || idle_bytes_ > kMaxIdleBytes) return;
    idle_[bytes].push_back(std::move(buffer));
    idle_bytes_ += bytes;
  });
}

void BufferPool::trim() {
  decltype(idle_) freed;  // Destroyed after the lock is released.
  const std::lock_guard lock(mutex_);
  freed.swap(idle_);
  idle_bytes_ = 0;
}

void BufferPool::close() {
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
  }
  trim();
}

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
  stream.synchronize();
}

}  // namespace ortlane
