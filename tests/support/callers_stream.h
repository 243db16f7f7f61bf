#pragma once

#include <algorithm>
#include <list>

#include "device/memory_budget.h"

namespace ortlane::testing {

/// A stream of the calling program, with device memory of its own.
class CallersStream {
 public:
  explicit CallersStream(Device& device)
      : budget_(std::make_shared<MemoryBudget>(&device, 0)),
        stream_(device),
        ballast_(budget_, MemoryKind::device, device.name() == "simulated" ? 256 : 256U << 20U) {}
  CallersStream(const CallersStream&) = delete;
  CallersStream& operator=(const CallersStream&) = delete;
  ~CallersStream() { stream_.synchronize(); }

  StreamHandle handle() const { return stream_.handle(); }
  void synchronize() const { stream_.synchronize(); }

  /// Queues about 10 ms of work, so that whatever fails to wait for this stream overtakes it.
  void dawdle() const {
    const std::size_t half = ballast_.size() / 2;
    for (int step = 0; step < 100; ++step) {
      stream_.copy(Copy::on_device, ballast_.data(), ballast_.data() + half, half);
    }
  }

  /// Not initialised.
  Tensor buffer_like(const Tensor& like, MemoryKind space = MemoryKind::device) {
    const Block& block = blocks_.emplace_back(budget_, space, round_up(like.size_bytes() + 1));
    return Tensor::wrap(
        block.data(), like.dtype(), like.shape(),
        space == MemoryKind::device ? budget_->device().location() : Location::cpu());
  }

  /// Queues the copy. A pinned source keeps the host from waiting for the stream.
  void write(const Tensor& to, const Tensor& values) {
    const Tensor pinned = buffer_like(values, MemoryKind::pinned);
    std::copy_n(static_cast<const std::byte*>(values.data()), values.size_bytes(),
                static_cast<std::byte*>(pinned.data()));
    stream_.copy(Copy::upload, to.data(), pinned.data(), values.size_bytes());
  }

  Tensor upload(const Tensor& values) {
    Tensor on_device = buffer_like(values);
    write(on_device, values);
    return on_device;
  }

  /// Queues the copy. The result is filled once the stream has finished.
  Tensor read(const Tensor& from) {
    Tensor pinned = buffer_like(from, MemoryKind::pinned);
    stream_.copy(Copy::download, pinned.data(), from.data(), from.size_bytes());
    return pinned;
  }

 private:
  std::shared_ptr<MemoryBudget> budget_;
  Stream stream_;
  Block ballast_;
  std::list<Block> blocks_;
};

}  // namespace ortlane::testing
