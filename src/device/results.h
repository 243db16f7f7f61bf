#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "core/storage.h"
#include "device/pool.h"

namespace ortlane {

/// A pinned host tensor, not initialised.
Tensor pinned_tensor(BufferPool& pinned, DType dtype, Shape shape);

/// A device tensor from a pool, which knows when it is ready and which streams have used it.
class DeviceResult final : public Storage {
 public:
  /// A tensor that is not initialised. Its storage is a `DeviceResult`.
  static Tensor make(BufferPool& pool, DType dtype, Shape shape);

  explicit DeviceResult(std::shared_ptr<Buffer> buffer) : buffer_(std::move(buffer)) {}
  ~DeviceResult() override;

  void use_on(StreamHandle stream) override;
  void written_on(StreamHandle stream) override;
  void download(const TensorView& tensor, void* to) override;

 private:
  Event& ready() { return buffer_->fence(0); }

  std::shared_ptr<Buffer> buffer_;
  std::mutex mutex_;
  std::vector<StreamHandle> users_;
};

}  // namespace ortlane
