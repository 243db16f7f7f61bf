#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "core/errors.h"
#include "core/request.h"

namespace ortlane {

enum class WaitOutcome { ready, timed_out, interrupted };

/// Throws the error for a wait that did not end in `ready`.
void check_wait_outcome(WaitOutcome outcome);

/// Waits on `changed` until `ready()`, or until the request's patience runs out. A request that
/// has been stopped is interrupted, even if it need not wait.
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

}  // namespace ortlane
