#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "core/non_copyable.h"
#include "device/arena.h"

namespace ortlane {

/// Where a session's allocations come from. A space without an arena gets a block for each.
struct Scratch {
  std::shared_ptr<MemoryBudget> budget;
  std::shared_ptr<Arena> device{};
  std::shared_ptr<Arena> pinned{};
  std::shared_ptr<Arena> host{};
};

/// The memory that a graph touches, kept for as long as the graph.
class CapturedMemory {
 public:
  /// Device addresses stay valid, but are shared with the other graphs of the lane.
  void keep_addresses(const Arena::Lease& lease, std::size_t bytes);
  /// The largest of those ranges.
  std::size_t largest_bytes() const { return largest_bytes_; }
  /// Host memory is the graph's alone, because each replay reads it again.
  void keep_content(ByteRange range, std::shared_ptr<const void> owner);
  bool holds_content(ByteRange range) const;

 private:
  std::set<std::shared_ptr<const Block>> slabs_;
  std::vector<std::pair<ByteRange, std::shared_ptr<const void>>> contents_;
  std::size_t largest_bytes_ = 0;
};

/// Directs what ONNX Runtime allocates on this thread, for as long as the scope lasts.
class MemoryScope : NonCopyable {
 public:
  explicit MemoryScope(const Scratch& scratch, CapturedMemory* captured = nullptr);
  ~MemoryScope();

  /// The innermost scope of this thread, or null.
  static MemoryScope* current();
  /// Runs `action` in `scope`, which belongs to another thread that waits meanwhile.
  static void run_in(MemoryScope* scope, const std::function<void()>& action);

  /// Runs `action`. If it fails after an allocation did, throws the allocation's own error, of
  /// which ONNX Runtime keeps only the text.
  template <class Action>
  auto run(const Action& action) {
    try {
      return action();
    } catch (const Error&) {
      if (failure_) std::rethrow_exception(failure_);
      throw;
    }
  }

  /// Throws when out of memory: ONNX Runtime does not check for null. `unscoped` serves threads
  /// that have no scope, such as its workers.
  static void* allocate(MemoryKind space, std::size_t bytes,
                        const std::shared_ptr<MemoryBudget>& unscoped);
  /// A tensor from `allocate`, on `device` or else on the host.
  static Tensor tensor(DType dtype, const Shape& shape, Device* device,
                       const std::shared_ptr<MemoryBudget>& unscoped = nullptr);
  /// Any thread may release, at any time.
  static void release(void* memory) noexcept;

 private:
  /// A small device allocation of this scope. A run asks for the same few sizes again and again,
  /// and handing one straight back takes no lock and no allocation.
  struct Recent {
    void* memory;
    std::size_t bytes;
    bool idle;
  };

  void* reuse(std::size_t bytes);
  void note(void* memory, std::size_t bytes);

  std::vector<Recent> recent_;
  const Scratch& scratch_;
  CapturedMemory* captured_;
  MemoryScope* outer_;
  std::exception_ptr failure_;
};

}  // namespace ortlane
