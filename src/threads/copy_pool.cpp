#include "threads/copy_pool.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "core/errors.h"
#include "platform/cpu_quota.h"
#include "platform/process.h"

namespace ortlane {
namespace {

using std::chrono::microseconds;

// Eight cores copy faster than PCIe carries.
constexpr int kMaxCopyHelpers = 7;
// A chunk takes about 3 µs, which is then the longest that a caller waits for a running helper.
constexpr std::size_t kCopyChunkBytes = std::size_t{32} << 10U;
constexpr std::size_t kBytesForACopyThread = 3 * kCopyChunkBytes;
// A smaller copy is over before a sleeping helper has woken.
constexpr std::size_t kBytesWorthWaking = std::size_t{1} << 20U;
// After a copy, helpers spin until the next request if requests come this often. Otherwise they
// spin only until the same request's next copy.
constexpr microseconds kSpinForNextRequest(1000);
constexpr microseconds kSpinForNextCopy(100);
// A caller that has waited this long for a chunk offers its core, which the helper may need.
constexpr microseconds kWaitBeforeYielding(20);
// A helper that loses its core during a chunk delays the caller. Callers then copy alone for this
// many times the loss, so that a machine with no idle core loses about 1% at most.
constexpr int kPauseForALoss = 100;
constexpr std::chrono::steady_clock::duration kLongestPause = std::chrono::seconds(2);

unsigned first_ranks(int count) { return (1U << static_cast<unsigned>(count)) - 1; }
unsigned bit_of_rank(int rank) { return 1U << static_cast<unsigned>(rank); }

struct SharedCopyPool {
  platform::ForkSafeMutex mutex;
  std::weak_ptr<CopyPool> pool;
};

}  // namespace

CopyPool::CopyPool(int cores) : WorkerPool(kMaxCopyHelpers), cores_(cores) {
  ranks_to_wake_.reserve(kMaxCopyHelpers);
}

std::shared_ptr<CopyPool> CopyPool::shared() {
  static auto* const current = new SharedCopyPool;
  const int cores = platform::core_count();
  const int usable = std::min(cores, platform::cpu_quota().value_or(cores));
  const std::lock_guard lock(current->mutex);
  if (auto held = current->pool.lock()) return held;
  // The workers own the pool too, so the holders have a count of their own.
  const auto pool = std::make_shared<CopyPool>(usable);
  std::shared_ptr<CopyPool> held(pool.get(), [pool](CopyPool* /*same*/) { pool->stop(); });
  current->pool = held;
  return held;
}

int CopyPool::awake_helpers() const { return std::popcount(awake_ranks_.load()); }

int CopyPool::helpers_for(std::size_t bytes) const {
  const auto threads = std::min<std::size_t>(bytes / kBytesForACopyThread, kMaxCopyHelpers + 1);
  if (threads < 2 || process_.forked()) return 0;
  return std::min(static_cast<int>(threads) - 1, cores_ / 2 + 1 - callers_);
}

std::size_t CopyPool::Caller::copy(void* to, const void* from, std::size_t bytes) {
  const int helpers = pool_.helpers_for(bytes);
  if (helpers > 0 && !pool_.taken_.exchange(true)) {
    if (Clock::now() >= pool_.paused_until_) {
      const Job job{static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes,
                    (bytes + kCopyChunkBytes - 1) / kCopyChunkBytes};
      const std::size_t helped =
          pool_.copy_with_helpers(job, helpers, !std::exchange(has_shared_a_copy_, true));
      pool_.taken_ = false;
      return helped;
    }
    pool_.taken_ = false;
  }
  std::memcpy(to, from, bytes);
  return 0;
}

std::size_t CopyPool::copy_with_helpers(const Job& job, int helpers, bool first_of_request) {
  const auto began = Clock::now();
  if (first_of_request) requests_are_frequent_ = began - last_copy_end_ < kSpinForNextRequest;
  job_ = job;
  wanted_helpers_ = helpers;
  unfinished_chunks_ = job.chunks;
  unclaimed_chunks_ = job.chunks;
  // Waking a thread takes microseconds, so the first helper wakes the others.
  if (job.bytes >= kBytesWorthWaking || requests_are_frequent_) wake_helpers(1);
  const std::size_t own = copy_chunks();
  const auto all_claimed = Clock::now();
  while (unfinished_chunks_ > 0) {
    if (Clock::now() - all_claimed > kWaitBeforeYielding) std::this_thread::yield();
  }
  last_copy_end_ = Clock::now();

  const std::size_t helped = job.chunks - own;
  const auto saved = (all_claimed - began) * static_cast<Clock::rep>(helped) /
                     static_cast<Clock::rep>(std::max<std::size_t>(own, 1));
  const auto lost = last_copy_end_ - all_claimed - saved;
  if (lost > kWaitBeforeYielding) {
    paused_until_ = last_copy_end_ + std::min(lost * kPauseForALoss, kLongestPause);
  }
  return helped;
}

std::size_t CopyPool::copy_chunks() {
  std::size_t copied = 0;
  for (std::size_t left = unclaimed_chunks_; left > 0;) {
    if (!unclaimed_chunks_.compare_exchange_weak(left, left - 1)) continue;
    const std::size_t offset = (job_.chunks - left) * kCopyChunkBytes;
    std::memcpy(job_.to + offset, job_.from + offset,
                std::min(kCopyChunkBytes, job_.bytes - offset));
    ++copied;
    --unfinished_chunks_;
    left = unclaimed_chunks_;
  }
  return copied;
}

void CopyPool::wake_helpers(int count) noexcept {
  if ((first_ranks(count) & ~awake_ranks_) == 0 || stopping_) return;
  ignore_errors([&] {
    const Lock held = lock();
    for (int rank = 0; rank < count && !stopped(); ++rank) {
      if ((awake_ranks_ & bit_of_rank(rank)) != 0) continue;
      wake_worker(ranks_to_wake_.size() + 1);
      ranks_to_wake_.push_back(rank);
      awake_ranks_ |= bit_of_rank(rank);
    }
  });
}

/// Returns when no copy has wanted this helper for a while.
void CopyPool::help(int rank) {
  for (auto last_wanted = Clock::now(); !stopping_;) {
    if (unclaimed_chunks_ > 0 && rank < wanted_helpers_) {
      if (rank == 0) wake_helpers(wanted_helpers_);
      copy_chunks();
      last_wanted = Clock::now();
    }
    const auto spin = requests_are_frequent_ ? kSpinForNextRequest : kSpinForNextCopy;
    if (Clock::now() - last_wanted > spin) return;
    std::this_thread::yield();
  }
}

bool CopyPool::serve(Lock& lock, DrainMode /*mode*/) {
  if (ranks_to_wake_.empty()) return false;
  const int rank = ranks_to_wake_.back();
  ranks_to_wake_.pop_back();
  lock.unlock();
  help(rank);
  lock.lock();
  awake_ranks_ &= ~bit_of_rank(rank);
  return true;
}

void CopyPool::reject_pending(Lock& lock) {
  stopping_ = true;
  for (const int rank : ranks_to_wake_) awake_ranks_ &= ~bit_of_rank(rank);
  ranks_to_wake_.clear();
  lock.unlock();
}

}  // namespace ortlane
