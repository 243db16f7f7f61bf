#include "schedule/completion.h"

#include <algorithm>

#include "core/errors.h"

namespace ortlane {

void Completion::waits_in(std::weak_ptr<Line> line) {
  const std::lock_guard lock(mutex_);
  line_ = std::move(line);
}

void Completion::withdraw_on(const std::stop_token& stop) {
  if (!stop.stop_possible()) return;
  on_stop_.emplace(stop, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) ignore_errors([&] { Future(self).cancel(); });
  });
}

void Completion::settle(Outcome outcome) {
  {
    const std::lock_guard lock(mutex_);
    outcome_ = std::move(outcome);
    done_ = true;
  }
  finished_.notify_all();
}

void Completion::announce() {
  // Nobody adds to them once the request is done.
  const auto callbacks = std::move(callbacks_);
  const Future future(shared_from_this());
  for (const auto& callback : callbacks) ignore_errors([&] { callback(future); });
}

std::unique_lock<std::mutex> Completion::lock_in_own_process() {
  if (origin_.forked()) {
    throw Error(ErrorCode::unavailable,
                "The request was submitted before this process was forked. Wait for it in the "
                "parent.");
  }
  return std::unique_lock(mutex_);
}

Completion& Future::completion() const {
  if (!completion_) throw Error(ErrorCode::closed, "The future has been moved from.");
  return *completion_;
}

Outputs Future::get() const {
  auto lock = completion().lock_in_own_process();
  completion_->finished_.wait(lock, [&] { return completion_->done_; });
  if (const auto* failure = std::get_if<std::exception_ptr>(&completion_->outcome_)) {
    std::rethrow_exception(*failure);
  }
  return std::get<Outputs>(completion_->outcome_);
}

bool Future::done() const { return wait_for({}); }

bool Future::wait_for(std::chrono::nanoseconds time) const {
  auto lock = completion().lock_in_own_process();
  if (time <= std::chrono::nanoseconds::zero()) return completion_->done_;
  time =
      std::min<std::chrono::nanoseconds>(time, std::chrono::years(10));  // Or the clock overflows.
  return completion_->finished_.wait_for(lock, time, [&] { return completion_->done_; });
}

bool Future::cancel() const {
  auto lock = completion().lock_in_own_process();
  const auto line = completion_->done_ ? nullptr : completion_->line_.lock();
  lock.unlock();
  return line && line->withdraw(*completion_);
}

void Future::on_done(std::function<void(const Future&)> callback) const {
  if (const auto lock = completion().lock_in_own_process(); !completion_->done_) {
    completion_->callbacks_.push_back(std::move(callback));
    return;
  }
  ignore_errors([&] { callback(*this); });
}

}  // namespace ortlane
