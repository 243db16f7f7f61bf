#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "schedule/admission.h"
#include "threads/worker_pool.h"

namespace ortlane {

/// Calls an action on a thread of its own, once in each pause between a model's requests that lasts
/// for `delay`. It looks at the admission control from time to time, so requests do nothing for it.
class IdleTimer final : public WorkerPool {
 public:
  /// Neither `admission` nor `action` is used once `stop` has returned, on any thread. The action
  /// must take no ticket, which would end the pause.
  IdleTimer(AdmissionControl& admission, std::chrono::nanoseconds delay,
            std::function<void()> action)
      : WorkerPool(1), admission_(admission), delay_(delay), action_(std::move(action)) {}

  void start();

 private:
  bool serve(Lock& lock, DrainMode mode) override;
  Clock::time_point next_event() const override { return next_look_; }
  void reject_pending(Lock& lock) override { lock.unlock(); }

  AdmissionControl& admission_;
  std::chrono::nanoseconds delay_;
  std::function<void()> action_;
  Clock::time_point next_look_ = Clock::time_point::max();
  std::optional<Clock::time_point> handled_;  ///< The start of the last pause that had its action.
};

}  // namespace ortlane
