#include "device/memory_budget.h"

#include <algorithm>
#include <bit>
#include <new>

#include "core/text.h"
#include "platform/memory.h"

namespace ortlane {
namespace {

// Large host blocks are mapped, so that releasing one really gives it back.
constexpr std::size_t kMappedBytes = std::size_t{1} << 20U;
// ONNX Runtime's CPU kernels may read a little past a buffer's end.
constexpr std::size_t kOverrunBytes = 64;

void* allocate_host(std::size_t bytes) {
  if (bytes >= kMappedBytes) return platform::map_pages(bytes + kOverrunBytes);
  return ::operator new(round_up(bytes + kOverrunBytes), std::align_val_t{kAlignment},
                        std::nothrow);
}

void release_host(void* memory, std::size_t bytes) {
  if (bytes >= kMappedBytes) return platform::unmap_pages(memory, bytes + kOverrunBytes);
  ::operator delete(memory, std::align_val_t{kAlignment});
}

}  // namespace

std::size_t size_class(std::size_t bytes) {
  return round_up(std::max(bytes, kAlignment), std::max(std::bit_floor(bytes) / 4, kAlignment));
}

std::size_t MemoryBudget::add(MemoryKind space, std::size_t bytes) {
  const bool limited = space == limited_space();
  auto& held = held_.at(static_cast<std::size_t>(space));
  // Counted only once it fits, so that a refused request cannot make another one fail.
  std::size_t before = held;
  do {
    if (limited && limit_ > 0 && bytes > limit_ - std::min(before, limit_)) {
      throw AllocationError(
          format("Out of memory: {} more is needed, with {} in use of a memory_limit of {}. Use "
                 "smaller inputs, release held results, or raise memory_limit.",
                 describe_bytes(bytes), describe_bytes(before), describe_bytes(limit_)),
          bytes);
    }
  } while (!held.compare_exchange_weak(before, before + bytes));
  return before;
}

void MemoryBudget::note_peak(MemoryKind space, std::size_t held) {
  held += exempt_;
  for (std::size_t peak = peak_; space == limited_space() && peak < held;) {
    if (peak_.compare_exchange_weak(peak, held)) break;
  }
}

void MemoryBudget::change_handles(std::ptrdiff_t bytes, std::ptrdiff_t allowance) {
  const std::lock_guard lock(handles_mutex_);
  const std::ptrdiff_t exempt = std::min(handles_ + bytes, allowance_ + allowance);
  const std::ptrdiff_t counted = bytes - (exempt - static_cast<std::ptrdiff_t>(exempt_));
  if (bytes > 0 && counted > 0) {
    add(MemoryKind::device, counted);
  } else {
    held_.at(static_cast<std::size_t>(MemoryKind::device)) += counted;
  }
  handles_ += bytes;
  allowance_ += allowance;
  exempt_ = exempt;
  note_peak(MemoryKind::device, held(MemoryKind::device));
}

void* MemoryBudget::allocate(MemoryKind space, std::size_t bytes) {
  const std::size_t before = add(space, bytes);
  try {
    void* memory =
        space == MemoryKind::host ? allocate_host(bytes) : device_->allocate(space, bytes);
    if (memory == nullptr) {
      throw AllocationError(
          format("Out of memory: {} has no room for {} more; this model holds {} there. Use "
                 "smaller inputs, or free memory elsewhere.",
                 space == MemoryKind::device ? to_string(device_->location()) : "the host",
                 describe_bytes(bytes), describe_bytes(before)),
          bytes);
    }
    note_peak(space, before + bytes);
    return memory;
  } catch (...) {
    held_.at(static_cast<std::size_t>(space)) -= bytes;
    throw;
  }
}

void MemoryBudget::release(MemoryKind space, void* memory, std::size_t bytes) noexcept {
  if (space == MemoryKind::host) {
    release_host(memory, bytes);
  } else {
    device_->release(space, memory, bytes);
  }
  held_[static_cast<std::size_t>(space)] -= bytes;
}

}  // namespace ortlane
