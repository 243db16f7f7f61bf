#include "schedule/async_queue.h"

#include <algorithm>

#include "schedule/admission.h"

namespace ortlane {
namespace {

Result result_of(Runner& runner, const Request& request) {
  try {
    return runner.run(request);
  } catch (const std::exception&) {
    return current_error();
  }
}

}  // namespace

void AsyncQueue::submit(std::unique_ptr<Job> job, DeferredCallbacks& callbacks) {
  job->future_state()->waits_in(std::shared_ptr<CancellableQueue>(shared_from_this(), this));
  const auto deadline = job->request().wait_limit.deadline.value_or(Clock::time_point::max());
  try {
    std::list<Entry> arriving(1);
    const Lock held = lock();
    if (stopped()) throw_closed();
    check_not_stopped(job->request().wait_limit.stop);
    wake_worker(waiting_.size() + 1);
    places_.emplace(job->future_state().get(), arriving.begin());
    arriving.front() = {std::move(job), deadline};
    waiting_.splice(waiting_.end(), arriving);
    earliest_ = std::min(earliest_, deadline);
  } catch (const std::exception&) {
    callbacks.settle(std::move(job), current_error());
  }
}

void AsyncQueue::fail_all(std::list<Entry> entries, const std::exception_ptr& error) {
  DeferredCallbacks callbacks;
  for (Entry& entry : entries) callbacks.settle(std::move(entry.job), error);
}

void AsyncQueue::take(std::list<Entry>::iterator entry, std::list<Entry>& taken) {
  places_.erase(entry->job->future_state().get());
  taken.splice(taken.end(), waiting_, entry);
}

bool AsyncQueue::withdraw(const FutureState& future_state) {
  std::list<Entry> taken;
  {
    const Lock held = lock();
    const auto found = places_.find(&future_state);
    if (found == places_.end()) return false;
    take(found->second, taken);
  }
  fail_all(std::move(taken), error_of(WaitOutcome::interrupted));
  return true;
}

/// Also those far back in the queue, so that they need not reach its front to fail.
std::list<AsyncQueue::Entry> AsyncQueue::take_expired() {
  std::list<Entry> expired;
  const auto now = Clock::now();
  if (now < earliest_) return expired;
  earliest_ = Clock::time_point::max();
  for (auto at = waiting_.begin(); at != waiting_.end();) {
    const auto entry = at++;
    if (entry->deadline <= now) {
      take(entry, expired);
    } else {
      earliest_ = std::min(earliest_, entry->deadline);
    }
  }
  return expired;
}

bool AsyncQueue::serve(Lock& lock, DrainMode /*mode*/) {
  if (waiting_.empty()) return false;
  if (auto expired = take_expired(); !expired.empty()) {
    lock.unlock();
    fail_all(std::move(expired), error_of(WaitOutcome::timed_out));
  } else {
    std::list<Entry> taken;
    take(waiting_.begin(), taken);
    lock.unlock();
    auto& job = taken.front().job;
    Result result = result_of(runner_, job->request());
    DeferredCallbacks().settle(std::move(job), std::move(result));
  }
  lock.lock();
  return true;
}

void AsyncQueue::reject_pending(Lock& lock) {
  auto unstarted = std::exchange(waiting_, {});
  places_.clear();
  lock.unlock();
  fail_all(std::move(unstarted), closed_error());
}

}  // namespace ortlane
