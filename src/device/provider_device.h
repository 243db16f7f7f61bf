#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "core/non_copyable.h"
#include "ortlane/tensor.h"

namespace ortlane {

/// A GPU whose memory belongs to an execution provider, as with DirectML and WebGPU. Unlike on a
/// `Device`, a tensor's `data` is a handle and no address, so tensors are only copied whole, and
/// there are no streams and no kernels of ours. It lives until the process ends.
///
/// These providers are not safe for threads. So each call here, and each use of a session on the
/// device, holds the device's lock. Work under the lock runs in order, and the outermost `unlock`
/// waits for it.
class ProviderDevice : NonCopyable {
 public:
  virtual ~ProviderDevice() = default;

  virtual Location location() const = 0;
  /// 0 if the provider does not tell.
  virtual std::size_t total_bytes() const = 0;

  /// A thread may nest these.
  void lock();
  void unlock();

  /// Not initialised. Throws `out_of_memory`.
  Tensor allocate(DType dtype, Shape shape);
  /// A new tensor on the host.
  Tensor download(const TensorView& from);
  /// Between tensors of one size, of which at least one is on this device.
  void copy(const TensorView& from, const Tensor& to);

  /// A tensor of the provider's as one that any thread may download and release. `owner` is what
  /// its memory needs alive.
  Tensor adopt(Tensor tensor, std::shared_ptr<void> owner = nullptr);
  /// Destroys an object of the provider's under the lock: now, or else when the lock's holder ends.
  void release(std::shared_ptr<void> object) noexcept;

 protected:
  // These are called under the lock, and for no empty tensor.
  virtual Tensor allocate_bytes(std::size_t bytes) = 0;
  virtual Tensor download_bytes(const TensorView& from) = 0;
  /// `from` is on the host or the device. Host memory is read before this returns.
  virtual void write_bytes(const TensorView& from, const Tensor& to) = 0;
  /// Waits for what `write_bytes` has queued.
  virtual void finish() = 0;

 private:
  std::recursive_mutex mutex_;
  int depth_ = 0;
  std::mutex released_mutex_;
  std::vector<std::shared_ptr<void>> released_;
};

}  // namespace ortlane
