#include "schedule/dispatcher.h"

#include <algorithm>

#include "schedule/gate.h"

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

void Dispatcher::submit(std::unique_ptr<Job> job, Aftermath& aftermath) {
  job->completion()->waits_in(weak_from_this());
  const auto deadline = job->request().patience.deadline.value_or(Clock::time_point::max());
  try {
    const Lock held = lock();
    if (stopped()) throw_closed();
    call_worker(waiting_.size() + 1);
    waiting_.emplace_back(Entry{nullptr, deadline}).job = std::move(job);
    earliest_ = std::min(earliest_, deadline);
  } catch (const std::exception&) {
    aftermath.settle(std::move(job), current_error());
  }
}

void Dispatcher::fail_all(std::list<Entry> entries, const std::exception_ptr& error) {
  Aftermath aftermath;
  for (Entry& entry : entries) aftermath.settle(std::move(entry.job), error);
}

bool Dispatcher::withdraw(const Completion& completion) {
  std::list<Entry> taken;
  {
    const Lock held = lock();
    const auto found = std::ranges::find_if(
        waiting_, [&](const Entry& entry) { return entry.job->completion().get() == &completion; });
    if (found == waiting_.end()) return false;
    taken.splice(taken.end(), waiting_, found);
  }
  fail_all(std::move(taken), error_of(Waited::interrupted));
  return true;
}

/// Also those far back in the queue, so that they need not reach its front to fail.
std::list<Dispatcher::Entry> Dispatcher::take_expired() {
  std::list<Entry> expired;
  const auto now = Clock::now();
  if (now < earliest_) return expired;
  earliest_ = Clock::time_point::max();
  for (auto at = waiting_.begin(); at != waiting_.end();) {
    const auto entry = at++;
    if (entry->deadline <= now) {
      expired.splice(expired.end(), waiting_, entry);
    } else {
      earliest_ = std::min(earliest_, entry->deadline);
    }
  }
  return expired;
}

bool Dispatcher::serve(Lock& lock, Pace /*pace*/) {
  if (waiting_.empty()) return false;
  if (auto expired = take_expired(); !expired.empty()) {
    lock.unlock();
    fail_all(std::move(expired), error_of(Waited::timed_out));
  } else {
    Entry next = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    Result result = result_of(runner_, next.job->request());
    Aftermath().settle(std::move(next.job), std::move(result));
  }
  lock.lock();
  return true;
}

void Dispatcher::turn_away(Lock& lock) {
  auto unstarted = std::exchange(waiting_, {});
  lock.unlock();
  fail_all(std::move(unstarted), closed_error());
}

}  // namespace ortlane
