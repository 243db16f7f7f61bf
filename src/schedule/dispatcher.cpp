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
void fail_all(std::list<Entry> entries, const ThrowReason& throw_reason) {
  // All give up their places first, since a callback may close or destroy the model.
  for (Entry& entry : entries) std::exchange(entry.job, nullptr)->abandon();
  for (const Entry& entry : entries) {
    try {
      throw_reason();
    } catch (const Error&) {
      entry.completion->finish(std::current_exception());
    }
  }
}

void complete(Entry entry) {
  Completion::Outcome outcome;
  try {
    outcome = entry.job->run();
  } catch (const std::exception&) {
    outcome = std::current_exception();
  }
  entry.job.reset();
  entry.completion->finish(std::move(outcome));
}

}  // namespace

/// Shared with the workers, because a callback may hold the last reference to the dispatcher's
/// owner.
class Dispatcher::Queue : public std::enable_shared_from_this<Queue> {
 public:
  explicit Queue(std::size_t max_workers) : max_workers_(max_workers) {}

  Future submit(std::unique_ptr<Job> job, std::optional<Clock::time_point> deadline) {
    auto completion =
        std::make_shared<Completion>(job->owner(), [weak = weak_from_this()](const Completion& of) {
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

  /// Helps the workers instead of waiting for them, because the caller may be the only one.
  void drain() {
    std::unique_lock lock(mutex_);
    while (!waiting_.empty()) serve_next(lock);
  }

  void stop() {
    if (origin_.forked()) return;
    std::unique_lock lock(mutex_);
    stopped_ = true;
    auto unstarted = std::exchange(waiting_, {});
    auto workers = std::exchange(workers_, {});
    lock.unlock();
    changed_.notify_all();
    fail_all(std::move(unstarted), throw_closed);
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
    fail_all(std::move(taken), [] { check_waited(Waited::interrupted); });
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

  void serve_next(std::unique_lock<std::mutex>& lock) {
    if (auto expired = take_expired(); !expired.empty()) {
      lock.unlock();
      fail_all(std::move(expired), [] { check_waited(Waited::timed_out); });
    } else {
      Entry next = std::move(waiting_.front());
      waiting_.pop_front();
      lock.unlock();
      complete(std::move(next));
    }
    lock.lock();
  }

  void work() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return stopped_ || !waiting_.empty(); });
      if (stopped_) return;
      --idle_;
      serve_next(lock);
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

void Dispatcher::finish() noexcept {
  ignore_errors([&] { queue_->drain(); });
  stop();
}

Future Dispatcher::submit(std::unique_ptr<Job> job, std::optional<Clock::time_point> deadline) {
  return queue_->submit(std::move(job), deadline);
}

void Dispatcher::stop() noexcept {
  ignore_errors([&] { queue_->stop(); });
}

}  // namespace ortlane
