#include "schedule/admission.h"

#include "core/text.h"
#include "core/waiting.h"
#include "threads/spinning.h"

namespace ortlane {

void throw_closed() { fail(ErrorCode::closed, "The model is closed. Load it again to use it."); }

AdmissionControl::Ticket AdmissionControl::enter(WhenFull when_full, const WaitLimit& wait_limit) {
  if (when_full == WhenFull::overflow) return enter_past_queue();
  auto lock = lock_with_spinning(mutex_);
  const auto decided = [&] { return closed_ || inside_ < capacity_; };
  if (!decided() && when_full == WhenFull::fail) {
    fail(ErrorCode::queue_full,
         "The queue is full: {} requests are waiting or running. Try later, or raise max_queue.",
         inside_);
  }
  if (const WaitOutcome outcome = wait_within_limit(lock, room_, wait_limit, decided);
      outcome != WaitOutcome::ready) {
    room_.notify_one();  // A wake-up meant for this thread goes to the next.
    check_wait_outcome(outcome);
  }
  if (closed_) throw_closed();
  ++inside_;
  return Ticket(this);
}

AdmissionControl::Ticket AdmissionControl::enter_past_queue() {
  const std::lock_guard lock(mutex_);
  if (closed_) throw_closed();
  ++inside_;
  return Ticket(this);
}

void AdmissionControl::leave() noexcept {
  const auto lock = lock_with_spinning(mutex_);
  if (--inside_ == 0) emptied_ = Clock::now();
  room_.notify_one();
  if (closed_ && inside_ == 0) empty_.notify_all();
}

std::optional<Clock::time_point> AdmissionControl::idle_since() {
  const std::lock_guard lock(mutex_);
  return inside_ == 0 ? std::optional(emptied_) : std::nullopt;
}

bool AdmissionControl::if_empty(const std::function<void()>& action) {
  const std::lock_guard lock(mutex_);
  if (closed_) throw_closed();
  if (inside_ == 0) action();
  return inside_ == 0;
}

void AdmissionControl::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  room_.notify_all();
}

void AdmissionControl::wait_until_empty() {
  std::unique_lock lock(mutex_);
  empty_.wait(lock, [&] { return inside_ == 0; });
}

bool AdmissionControl::wait_until_empty(std::chrono::milliseconds at_most) {
  std::unique_lock lock(mutex_);
  return empty_.wait_for(lock, at_most, [&] { return inside_ == 0; });
}

}  // namespace ortlane
