#include "schedule/idle_timer.h"

#include <algorithm>

#include "core/errors.h"

namespace ortlane {

void IdleTimer::start() {
  const Lock held = lock();
  wake_worker(1);
}

// The action runs under the lock, for which even a `stop` that joins no worker waits.
bool IdleTimer::serve(Lock& /*lock*/, DrainMode mode) {
  constexpr std::chrono::nanoseconds kShortestSleep = std::chrono::milliseconds(10);
  if (mode == DrainMode::at_once) return false;
  const auto now = Clock::now();
  next_look_ = now + std::max(delay_, kShortestSleep);
  const auto since = admission_.idle_since();
  if (!since || since == handled_) return false;
  if (now < *since + delay_) {
    next_look_ = std::max(*since + delay_, now + kShortestSleep);
  } else {
    handled_ = since;
    ignore_errors(action_);
  }
  return false;
}

}  // namespace ortlane
