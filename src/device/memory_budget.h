#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>

#include "core/non_copyable.h"
#include "device/device.h"
#include "ortlane/error.h"

namespace ortlane {

/// The alignment of every allocation, which CUDA's libraries expect.
constexpr std::size_t kAlignment = 256;

constexpr std::size_t round_up(std::size_t bytes, std::size_t step = kAlignment) {
  return (bytes + step - 1) / step * step;
}

/// Rounds up by at most a quarter, so that similar sizes can reuse each other's memory.
std::size_t size_class(std::size_t bytes);

class AllocationError : public Error {
 public:
  AllocationError(const std::string& message, std::size_t bytes)
      : Error(ErrorCode::out_of_memory, message), bytes_(bytes) {}
  std::size_t bytes() const { return bytes_; }

 private:
  std::size_t bytes_;
};

/// Counts one model's memory. The limit applies to where it computes: the device, or without one
/// the host.
class MemoryBudget {
 public:
  /// A `limit` of 0 is none.
  MemoryBudget(Device* device, std::size_t limit) : device_(device), limit_(limit) {}

  Device& device() const { return *device_; }
  std::size_t limit() const { return limit_; }
  std::size_t held(MemoryKind space) const { return held_.at(static_cast<std::size_t>(space)); }
  /// What counts towards the limit.
  std::size_t used() const { return held(limited_space()); }
  /// The same, and the library handles that the limit leaves out.
  std::size_t total() const { return used() + exempt_; }
  /// The highest `total`.
  std::size_t peak() const { return peak_; }
  /// Whether the limit has room for `bytes` that only add speed. Plans come before them.
  bool can_spare(std::size_t bytes) const { return limit_ == 0 || used() + bytes <= limit_ / 4; }

 private:
  friend class Block;
  friend class MemoryReservation;
  friend class HandleReservation;
  MemoryKind limited_space() const {
    return device_ != nullptr ? MemoryKind::device : MemoryKind::host;
  }
  /// Counts `bytes`, and returns what was held before.
  std::size_t add(MemoryKind space, std::size_t bytes);
  void note_peak(MemoryKind space, std::size_t held);
  /// Adds to the bytes of library handles, and to their allowance. Only a gain in the first throws.
  void change_handles(std::ptrdiff_t bytes, std::ptrdiff_t allowance);
  void* allocate(MemoryKind space, std::size_t bytes);
  void release(MemoryKind space, void* memory, std::size_t bytes) noexcept;

  Device* device_;
  std::size_t limit_;
  std::array<std::atomic<std::size_t>, 3> held_{};
  std::atomic<std::size_t> peak_ = 0;
  std::mutex handles_mutex_;
  std::ptrdiff_t handles_ = 0;
  std::ptrdiff_t allowance_ = 0;
  std::atomic<std::size_t> exempt_ = 0;  ///< The handles' bytes that the allowance covers.
};

/// Counts memory that somebody else has allocated for the model.
class MemoryReservation : NonCopyable {
 public:
  /// Throws `AllocationError`.
  MemoryReservation(std::shared_ptr<MemoryBudget> budget, std::size_t bytes,
                    MemoryKind space = MemoryKind::host)
      : budget_(std::move(budget)), bytes_(bytes), kind_(space) {
    budget_->note_peak(space, budget_->add(space, bytes) + bytes);
  }
  ~MemoryReservation() { budget_->held_[static_cast<std::size_t>(kind_)] -= bytes_; }

 private:
  std::shared_ptr<MemoryBudget> budget_;
  std::size_t bytes_;
  MemoryKind kind_;
};

/// Counts the device memory that cuBLAS and cuDNN take for their handles. Up to the sum of all
/// allowances, it does not count towards the limit.
class HandleReservation : NonCopyable {
 public:
  /// Throws `AllocationError`.
  HandleReservation(std::shared_ptr<MemoryBudget> budget, std::size_t bytes,
                    std::size_t allowance = 0)
      : budget_(std::move(budget)),
        bytes_(static_cast<std::ptrdiff_t>(bytes)),
        allowance_(static_cast<std::ptrdiff_t>(allowance)) {
    budget_->change_handles(bytes_, allowance_);
  }
  ~HandleReservation() { budget_->change_handles(-bytes_, -allowance_); }

 private:
  std::shared_ptr<MemoryBudget> budget_;
  std::ptrdiff_t bytes_;
  std::ptrdiff_t allowance_;
};

/// One allocation from the driver or the system.
class Block : NonCopyable {
 public:
  /// Throws `AllocationError`.
  Block(std::shared_ptr<MemoryBudget> budget, MemoryKind space, std::size_t bytes)
      : budget_(std::move(budget)),
        kind_(space),
        bytes_(bytes),
        data_(static_cast<std::byte*>(budget_->allocate(space, bytes))) {}
  ~Block() { budget_->release(kind_, data_, bytes_); }

  std::byte* data() const { return data_; }
  std::size_t size() const { return bytes_; }
  Device& device() const { return budget_->device(); }

 private:
  std::shared_ptr<MemoryBudget> budget_;
  MemoryKind kind_;
  std::size_t bytes_;
  std::byte* data_;
};

}  // namespace ortlane
