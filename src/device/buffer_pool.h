#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "core/non_copyable.h"
#include "core/storage.h"
#include "device/memory_budget.h"

namespace ortlane {

/// A pooled block, with the events that must complete before it is used again.
class Buffer : NonCopyable {
 public:
  Buffer(std::shared_ptr<MemoryBudget> budget, MemoryKind space, std::size_t bytes)
      : block_(std::move(budget), space, bytes) {}
  /// Waits for the fences.
  ~Buffer();

  std::byte* data() const { return block_.data(); }
  std::size_t size() const { return block_.size(); }
  Device& device() const { return block_.device(); }
  /// Made on first use. One thread at a time may call this.
  Event& fence(std::size_t index);
  bool fences_done() const;

 private:
  Block block_;
  std::vector<Event> fences_;
};

/// Reuses the buffers that pass between streams and callers.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  BufferPool(std::shared_ptr<MemoryBudget> budget, MemoryKind space)
      : budget_(std::move(budget)), kind_(space) {}

  /// At least `bytes`. It goes back to the pool with its last holder, which may outlive the model.
  std::shared_ptr<Buffer> acquire(std::size_t bytes);
  /// Bytes that are with holders now.
  std::size_t lent_bytes() const { return lent_bytes_; }
  /// Frees the idle buffers.
  void trim();
  /// Trims, and from now on frees each buffer that comes back.
  void close();

 private:
  std::unique_ptr<Buffer> take_idle(std::size_t bytes);
  void put_back(std::unique_ptr<Buffer> buffer) noexcept;

  std::shared_ptr<MemoryBudget> budget_;
  MemoryKind kind_;
  std::atomic<std::size_t> lent_bytes_ = 0;
  std::mutex mutex_;
  std::map<std::size_t, std::vector<std::unique_ptr<Buffer>>> idle_;
  std::size_t idle_bytes_ = 0;
  bool closed_ = false;
};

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
