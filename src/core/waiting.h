#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <list>
#include <mutex>

#include "core/errors.h"
#include "core/non_copyable.h"
#include "core/request.h"

namespace ortlane {

enum class WaitOutcome { ready, timed_out, interrupted };

/// Throws the error for a wait that did not end in `ready`.
void check_wait_outcome(WaitOutcome outcome);

/// Waits on `changed` until `ready()`, or until the request's deadline passes or it is interrupted.
/// A request that has been stopped is interrupted, even if it need not wait.
template <class Ready>
WaitOutcome wait_within_limit(std::unique_lock<std::mutex>& lock, std::condition_variable& changed,
                              const WaitLimit& wait_limit, const Ready& ready) {
  constexpr std::chrono::milliseconds kPollInterval(20);
  while (!ready() && !wait_limit.stop.stop_requested()) {
    if (!wait_limit.deadline && wait_limit.interrupted == nullptr &&
        !wait_limit.stop.stop_possible()) {
      changed.wait(lock, ready);
      break;
    }
    const auto now = Clock::now();
    if (wait_limit.deadline && now >= *wait_limit.deadline) return WaitOutcome::timed_out;
    const auto poll = now + kPollInterval;
    if (changed.wait_until(lock, std::min(wait_limit.deadline.value_or(poll), poll), ready)) break;
    if (wait_limit.interrupted != nullptr) {
      lock.unlock();  // The callback is the caller's, and may take locks of its own.
      bool stop = true;
      ignore_errors([&] { stop = (*wait_limit.interrupted)(); });
      lock.lock();
      if (stop) return WaitOutcome::interrupted;
    }
  }
  return wait_limit.stop.stop_requested() ? WaitOutcome::interrupted : WaitOutcome::ready;
}

/// Lets a limited number of requests in at once, in the order in which they came.
class FairSemaphore {
 public:
  explicit FairSemaphore(std::size_t capacity) : capacity_(capacity), free_(capacity) {}

  /// Holds `permits` for a scope. Taking the whole capacity keeps everyone else out.
  class Permit : NonCopyable {
   public:
    Permit(FairSemaphore& semaphore, std::size_t permits, const WaitLimit& wait_limit)
        : semaphore_(semaphore), permits_(permits) {
      semaphore.enter(permits, wait_limit);
    }
    ~Permit() { semaphore_.leave(permits_); }

   private:
    FairSemaphore& semaphore_;
    std::size_t permits_;
  };

  std::size_t capacity() const { return capacity_; }

 private:
  struct Waiter {
    std::size_t permits = 0;
    bool admitted = false;
    std::condition_variable changed{};
  };

  void enter(std::size_t permits, const WaitLimit& wait_limit);
  void leave(std::size_t permits) noexcept;
  void admit_waiters();

  std::size_t capacity_;
  std::mutex mutex_;
  std::size_t free_;
  std::list<Waiter*> waiters_;
};

}  // namespace ortlane
