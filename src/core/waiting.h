#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "core/errors.h"
#include "core/request.h"

namespace ortlane {

enum class Waited { ready, timed_out, interrupted };

/// Throws the error for a wait that did not end in `ready`.
void check_waited(Waited outcome);

/// Waits on `changed` until `ready()`, or until the request's patience runs out. A request that
/// has been stopped is interrupted, even if it need not wait.
template <class Ready>
Waited wait_patiently(std::unique_lock<std::mutex>& lock, std::condition_variable& changed,
                      const Patience& patience, const Ready& ready) {
  constexpr std::chrono::milliseconds kPollInterval(20);
  while (!ready() && !patience.stop.stop_requested()) {
    if (!patience.deadline && patience.interrupted == nullptr && !patience.stop.stop_possible()) {
      changed.wait(lock, ready);
      break;
    }
    const auto now = Clock::now();
    if (patience.deadline && now >= *patience.deadline) return Waited::timed_out;
    const auto poll = now + kPollInterval;
    if (changed.wait_until(lock, std::min(patience.deadline.value_or(poll), poll), ready)) break;
    if (patience.interrupted != nullptr) {
      lock.unlock();  // The callback is the caller's, and may take locks of its own.
      bool stop = true;
      ignore_errors([&] { stop = (*patience.interrupted)(); });
      lock.lock();
      if (stop) return Waited::interrupted;
    }
  }
  return patience.stop.stop_requested() ? Waited::interrupted : Waited::ready;
}

}  // namespace ortlane
