#include "schedule/job.h"

#include <algorithm>

#include "core/errors.h"
#include "schedule/admission.h"

namespace ortlane {

void FutureState::waits_in(std::weak_ptr<CancellableQueue> queue) {
  const std::lock_guard lock(mutex_);
  queue_ = std::move(queue);
}

void FutureState::withdraw_on(const std::stop_token& stop) {
  if (!stop.stop_possible()) return;
  on_stop_.emplace(stop, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) ignore_errors([&] { Future(self).cancel(); });
  });
}

void FutureState::destroy(std::unique_ptr<Job> job) {
  job_memory_.reset(dynamic_cast<void*>(job.get()));
  std::destroy_at(job.release());
}

Future FutureState::future() {
  auto release = [kept = shared_from_this()](FutureState* state) mutable {
    const auto last = std::move(kept);
    if (state->origin_.forked()) return;
    Outcome results;  // Destroyed after the lock is released.
    const std::lock_guard lock(state->mutex_);
    if (state->done_ && !state->has_callbacks_) results.swap(state->outcome_);
  };
  return Future(std::shared_ptr<FutureState>(this, std::move(release)));
}

void FutureState::settle(Outcome outcome) {
  {
    const std::lock_guard lock(mutex_);
    outcome_ = std::move(outcome);
    done_ = true;
  }
  finished_.notify_all();
}

void FutureState::notify() {
  // Nobody adds to them once the request is done.
  const auto callbacks = std::move(callbacks_);
  const Future future(shared_from_this());
  for (const auto& callback : callbacks) ignore_errors([&] { callback(future); });
}

std::unique_lock<std::mutex> FutureState::lock_in_own_process() {
  if (origin_.forked()) {
    throw Error(ErrorCode::unavailable,
                "The request was submitted before this process was forked. Wait for it in the "
                "parent.");
  }
  return std::unique_lock(mutex_);
}

FutureState& Future::future_state() const {
  if (!future_state_) throw Error(ErrorCode::closed, "The future has been moved from.");
  return *future_state_;
}

Outputs Future::get() const {
  auto lock = future_state().lock_in_own_process();
  future_state_->finished_.wait(lock, [&] { return future_state_->done_; });
  if (const auto* failure = std::get_if<std::exception_ptr>(&future_state_->outcome_)) {
    std::rethrow_exception(*failure);
  }
  return std::get<Outputs>(future_state_->outcome_);
}

bool Future::done() const { return wait_for({}); }

bool Future::wait_for(std::chrono::nanoseconds time) const {
  auto lock = future_state().lock_in_own_process();
  if (time <= std::chrono::nanoseconds::zero()) return future_state_->done_;
  time =
      std::min<std::chrono::nanoseconds>(time, std::chrono::years(10));  // Or the clock overflows.
  return future_state_->finished_.wait_for(lock, time, [&] { return future_state_->done_; });
}

bool Future::cancel() const {
  auto lock = future_state().lock_in_own_process();
  const auto queue = future_state_->done_ ? nullptr : future_state_->queue_.lock();
  lock.unlock();
  return queue && queue->withdraw(*future_state_);
}

void Future::on_done(std::function<void(const Future&)> callback) const {
  if (const auto lock = future_state().lock_in_own_process(); !future_state_->done_) {
    future_state_->callbacks_.push_back(std::move(callback));
    future_state_->has_callbacks_ = true;
    return;
  }
  ignore_errors([&] { callback(*this); });
}

namespace {

template <class Throw>
std::exception_ptr thrown_by(const Throw& action) noexcept {
  try {
    action();
  } catch (...) {
    return std::current_exception();
  }
  return nullptr;
}

}  // namespace

std::exception_ptr current_error() noexcept { return thrown_by(rethrow_as_error); }
std::exception_ptr closed_error() noexcept { return thrown_by(throw_closed); }

std::exception_ptr error_of(WaitOutcome outcome) noexcept {
  return thrown_by([&] { check_wait_outcome(outcome); });
}

void DeferredCallbacks::settle(std::unique_ptr<Job> job, Result result) {
  auto future_state = job->future_state();
  if (auto follow_up = job->follow_up()) follow_ups_.push_back(std::move(follow_up));
  FutureState::Outcome outcome;
  try {
    outcome = job->conclude(std::exchange(result, {}));
  } catch (const std::exception&) {
    outcome = current_error();
  }
  future_state->destroy(std::move(job));
  future_state->settle(std::move(outcome));
  settled_.push_back(std::move(future_state));
}

DeferredCallbacks::~DeferredCallbacks() {
  // A follow-up may settle further jobs.
  for (; !follow_ups_.empty(); follow_ups_.pop_front()) {
    ignore_errors([&] { follow_ups_.front()(*this); });
  }
  for (auto& future_state : settled_) std::exchange(future_state, nullptr)->notify();
}

}  // namespace ortlane
