#include "core/turnstile.h"

#include "core/waiting.h"

namespace ortlane {

void Turnstile::enter(std::size_t places, const Patience& patience) {
  check_not_stopped(patience.stop);
  std::unique_lock lock(mutex_);
  if (waiters_.empty() && free_ >= places) {
    free_ -= places;
    return;
  }
  Waiter self{.places = places};
  waiters_.push_back(&self);
  const Waited outcome =
      wait_patiently(lock, self.changed, patience, [&] { return self.admitted; });
  if (outcome == Waited::ready) return;
  if (self.admitted) free_ += places;
  waiters_.remove(&self);
  admit_waiters();
  check_waited(outcome);
}

void Turnstile::leave(std::size_t places) noexcept {
  const std::lock_guard lock(mutex_);
  free_ += places;
  admit_waiters();
}

void Turnstile::admit_waiters() {
  while (!waiters_.empty() && waiters_.front()->places <= free_) {
    Waiter& next = *waiters_.front();
    waiters_.pop_front();
    free_ -= next.places;
    next.admitted = true;
    next.changed.notify_one();
  }
}

}  // namespace ortlane
