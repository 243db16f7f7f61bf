#include "schedule/dispatcher.h"

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "core/errors.h"
#include "core/waiting.h"
#include "platform/process.h"
#include "schedule/completion.h"
#include "schedule/gate.h"

namespace ortlane {
namespace {

struct Entry {
  std::unique_ptr<Job> job;
  std::shared_ptr<Completion> completion;
  std::optional<Clock::time_point> deadline;
};

/// Fails each entry with what `throw_reason` throws.
template <class ThrowReason>
void fail_all(const std::list<Entry>& entries, const ThrowReason& throw_reason) {
  // All give up their places first, since a callback may wait for the model to empty.
  for (const Entry& entry : entries) entry.job->abandon();
  for (const Entry& entry : entries) {
    try {
      throw_reason();
    } catch (const Error&) {
      entry.completion->finish(std::current_exception());
    }
  }
}

Completion::Outcome outcome_of(Job& job) {
  try {
    return job.run();
  } catch (const std::exception&) {
    return std::current_exception();
  }
}

}  // namespace

/// Shared with the workers, because a job may hold the last reference to the dispatcher's owner.
class Dispatcher::Queue : public std::enable_shared_from_this<Queue> {
 public:
  explicit Queue(std::size_t max_workers) : max_workers_(max_workers) {}

  Future submit(std::unique_ptr<Job> job, std::optional<Clock::time_point> deadline) {
    auto completion = std::make_shared<Completion>([weak = weak_from_this()](const Completion& of) {
      const auto queue = weak.lock();
      return queue && queue->withdraw(of);
    });
    const std::lock_guard lock(mutex_);
    if (stopped_) throw_closed();
    if (idle_ <= waiting_.size() && workers_.size() < max_workers_) start_worker();
    waiting_.push_back({std::move(job), completion, deadline});
    earliest_ = std::min(earliest_, deadline.value_or(earliest_));
    changed_.notify_one();
    return Future(std::move(completion));
  }

  void stop() {
    if (origin_.forked()) return;
    std::unique_lock lock(mutex_);
    stopped_ = true;
    const auto unstarted = std::exchange(waiting_, {});
    auto workers = std::exchange(workers_, {});
    lock.unlock();
    changed_.notify_all();
    fail_all(unstarted, throw_closed);
    for (auto& worker : workers) {
      if (worker.get_id() == std::this_thread::get_id()) {
        worker.detach();
      } else {
        worker.join();
      }
    }
  }

 private:
  /// The queues that have workers. `exit` must not destroy ONNX Runtime under those.
  struct Registry {
    std::mutex mutex;
    std::vector<std::weak_ptr<Queue>> queues;
  };

  static Registry& registry() {
    static auto* const all = new Registry;
    return *all;
  }

  static void stop_all() {
    std::unique_lock lock(registry().mutex);
    const auto queues = std::exchange(registry().queues, {});
    lock.unlock();
    for (const auto& weak : queues) {
      if (const auto queue = weak.lock()) ignore_errors([&] { queue->stop(); });
    }
  }

  void start_worker() {
    if (workers_.empty()) {
      const std::lock_guard lock(registry().mutex);
      std::erase_if(registry().queues, [](const auto& queue) { return queue.expired(); });
      registry().queues.push_back(weak_from_this());
      platform::set_exit_hook(stop_all);
      platform::watch_exit();
    }
    workers_.emplace_back([self = shared_from_this()] { self->work(); });
    ++idle_;
  }

  bool withdraw(const Completion& completion) {
    std::list<Entry> taken;
    {
      const std::lock_guard lock(mutex_);
      const auto found = std::ranges::find_if(
          waiting_, [&](const Entry& entry) { return entry.completion.get() == &completion; });
      if (found == waiting_.end()) return false;
      taken.splice(taken.end(), waiting_, found);
    }
    fail_all(taken, [] { check_waited(Waited::interrupted); });
    return true;
  }

  /// Also those far back in the queue, so that they need not reach its front to fail.
  std::list<Entry> take_expired() {
    std::list<Entry> expired;
    const auto now = Clock::now();
    if (now < earliest_) return expired;
    earliest_ = Clock::time_point::max();
    for (auto at = waiting_.begin(); at != waiting_.end();) {
      const auto entry = at++;
      if (entry->deadline && *entry->deadline <= now) {
        expired.splice(expired.end(), waiting_, entry);
      } else {
        earliest_ = std::min(earliest_, entry->deadline.value_or(earliest_));
      }
    }
    return expired;
  }

  void work() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return stopped_ || !waiting_.empty(); });
      if (stopped_) return;
      --idle_;
      std::list<Entry> taken = take_expired();
      const bool expired = !taken.empty();
      if (!expired) taken.splice(taken.end(), waiting_, waiting_.begin());
      lock.unlock();
      if (expired) {
        fail_all(taken, [] { check_waited(Waited::timed_out); });
      } else {
        taken.front().completion->finish(outcome_of(*taken.front().job));
      }
      taken.clear();
      lock.lock();
      ++idle_;
    }
  }

  platform::Origin origin_;
  std::size_t max_workers_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Entry> waiting_;
  Clock::time_point earliest_ = Clock::time_point::max();
  std::vector<std::thread> workers_;
  std::size_t idle_ = 0;
  bool stopped_ = false;
};

Dispatcher::Dispatcher(std::size_t max_workers) : queue_(std::make_shared<Queue>(max_workers)) {}

Future Dispatcher::submit(std::unique_ptr<Job> job, std::optional<Clock::time_point> deadline) {
  return queue_->submit(std::move(job), deadline);
}

void Dispatcher::stop() noexcept {
  ignore_errors([&] { queue_->stop(); });
}

}  // namespace ortlane
