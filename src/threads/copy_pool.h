#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include "threads/worker_pool.h"

namespace ortlane {

/// Threads that help with large copies in host memory, which one core makes at a fraction of the
/// speed of PCIe. The caller and the helpers claim chunks from one counter, so the caller waits
/// only for chunks that are being copied, and never for a helper to wake.
class CopyPool final : public WorkerPool {
 public:
  /// Callers and helpers together occupy about half of `cores`.
  explicit CopyPool(int cores);

  /// The one pool of the process. Its threads end when its last holder lets go.
  static std::shared_ptr<CopyPool> shared();

  /// A thread that is serving a request. Each leaves room for one helper fewer.
  class Caller : ortlane::NonCopyable {
   public:
    explicit Caller(CopyPool& pool) : pool_(pool) { ++pool_.callers_; }
    ~Caller() { --pool_.callers_; }

    /// Like `memcpy`. Returns how many of the chunks were copied by helpers.
    std::size_t copy(void* to, const void* from, std::size_t bytes);

   private:
    CopyPool& pool_;
    bool has_shared_a_copy_ = false;
  };

  /// The helpers that are copying, spinning or being woken.
  int awake_helpers() const;

 private:
  /// Changed only while no chunk is unfinished, and read only by a thread that has claimed one.
  struct Job {
    std::byte* to = nullptr;
    const std::byte* from = nullptr;
    std::size_t bytes = 0;
    std::size_t chunks = 0;
  };

  int helpers_for(std::size_t bytes) const;
  std::size_t copy_with_helpers(const Job& job, int helpers, bool first_of_request);
  /// Copies chunks until none is unclaimed, and returns their number.
  std::size_t copy_chunks();
  /// Wakes those of the first `count` helpers that are asleep.
  void wake_helpers(int count) noexcept;
  void help(int rank);

  bool serve(Lock& lock, DrainMode mode) override;
  void reject_pending(Lock& lock) override;

  platform::Origin process_;
  int cores_;
  std::atomic<int> callers_ = 0;

  /// One copy at a time has helpers. The members up to `job_` belong to its caller.
  std::atomic<bool> taken_ = false;
  Clock::time_point last_copy_end_;
  Clock::time_point paused_until_;
  Job job_;

  // Spinning helpers read these, so they have a cache line of their own.
  alignas(64) std::atomic<std::size_t> unclaimed_chunks_ = 0;
  std::atomic<int> wanted_helpers_ = 0;
  std::atomic<bool> requests_are_frequent_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<unsigned> awake_ranks_ = 0;  ///< A bit for each helper.
  alignas(64) std::atomic<std::size_t> unfinished_chunks_ = 0;

  std::vector<int> ranks_to_wake_;  ///< Under the pool's lock.
};

}  // namespace ortlane
