#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>

#include "core/non_copyable.h"
#include "device/memory_budget.h"

namespace ortlane {

/// Best-fit memory cut from large slabs. A released range is handed out again at once, so a device
/// arena must serve one stream at a time: ONNX Runtime releases scratch when it has enqueued the
/// kernel, not when the kernel ends.
class Arena : public std::enable_shared_from_this<Arena> {
 public:
  /// `roomy` rounds slabs up, so that slowly growing shapes do not each need a new one.
  enum class Growth { roomy, tight };

  Arena(std::shared_ptr<MemoryBudget> budget, MemoryKind space, Growth growth = Growth::roomy)
      : budget_(std::move(budget)), kind_(space), growth_(growth) {}

  /// A range, returned to the arena when the lease goes.
  class Lease : NonCopyable {
   public:
    Lease(std::shared_ptr<Arena> arena, std::size_t bytes);
    ~Lease() { arena_->release(data_); }

    std::byte* data() const { return data_; }
    /// Holding this keeps the addresses valid, though others may then be handed them.
    std::shared_ptr<const Block> slab() const;

   private:
    std::shared_ptr<Arena> arena_;
    std::byte* data_;
  };

  /// Frees each slab that nobody leases from or holds.
  void trim();
  /// Trims now, and from now on whenever a slab becomes empty.
  void close();
  std::size_t size() const;

 private:
  struct Range {
    std::size_t bytes = 0;
    std::byte* slab = nullptr;
    std::size_t slab_bytes = 0;
    bool free = true;
  };

  using FreeRanges = std::set<std::pair<std::size_t, std::byte*>>;

  std::size_t largest_slab_for(std::size_t bytes) const;
  FreeRanges::iterator best_fit(std::size_t bytes);
  std::byte* allocate(std::size_t bytes);
  void release(std::byte* start) noexcept;
  void grow(std::size_t bytes);
  void trim_locked();

  std::shared_ptr<MemoryBudget> budget_;
  MemoryKind kind_;
  Growth growth_;
  mutable std::mutex mutex_;
  std::map<std::byte*, std::shared_ptr<const Block>> slabs_;
  std::map<std::byte*, Range> ranges_;
  FreeRanges free_;
  std::size_t size_ = 0;
  bool closed_ = false;
};

}  // namespace ortlane
