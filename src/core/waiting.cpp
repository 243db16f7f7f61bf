#include "core/waiting.h"
#include "ortlane/error.h"

namespace ortlane {

void check_wait_outcome(WaitOutcome outcome) {
  if (outcome == WaitOutcome::timed_out) {
    throw Error(ErrorCode::timeout,
                "The request did not start within its timeout. Send fewer, or allow longer.");
  }
  if (outcome == WaitOutcome::interrupted) {
    throw Error(ErrorCode::cancelled, "The request was cancelled before it started.");
  }
}

void FairSemaphore::enter(std::size_t permits, const WaitLimit& wait_limit) {
  check_not_stopped(wait_limit.stop);
  std::unique_lock lock(mutex_);
  if (waiters_.empty() && free_ >= permits) {
    free_ -= permits;
    return;
  }
  Waiter self{.permits = permits};
  waiters_.push_back(&self);
  const WaitOutcome outcome =
      wait_within_limit(lock, self.changed, wait_limit, [&] { return self.admitted; });
  if (outcome == WaitOutcome::ready) return;
  if (self.admitted) free_ += permits;
  waiters_.remove(&self);
  admit_waiters();
  check_wait_outcome(outcome);
}

void FairSemaphore::leave(std::size_t permits) noexcept {
  const std::lock_guard lock(mutex_);
  free_ += permits;
  admit_waiters();
}

void FairSemaphore::admit_waiters() {
  while (!waiters_.empty() && waiters_.front()->permits <= free_) {
    Waiter& next = *waiters_.front();
    waiters_.pop_front();
    free_ -= next.permits;
    next.admitted = true;
    next.changed.notify_one();
  }
}

}  // namespace ortlane
