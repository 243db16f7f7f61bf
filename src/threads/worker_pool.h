#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "core/non_copyable.h"
#include "platform/lifetime.h"
#include "threads/spinning.h"

namespace ortlane {

/// A queue with worker threads, which it starts as they are needed. They share its ownership,
/// because a callback may hold the last reference to the model.
class WorkerPool : public std::enable_shared_from_this<WorkerPool>, NonCopyable {
 public:
  virtual ~WorkerPool() = default;

  /// Does all that waits on the calling thread, which may be the only worker. Returns whether there
  /// was anything.
  bool drain();
  /// Fails what has not started as `closed`, and waits for the workers, unless the caller is one.
  /// It also happens when the process exits.
  void stop() noexcept;

 protected:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;
  enum class DrainMode { when_due, at_once };

  explicit WorkerPool(std::size_t max_workers) : max_workers_(max_workers) {}

  Lock lock() { return lock_with_spinning(mutex_); }
  // The methods below are called under that lock.
  bool stopped() const { return stopped_; }
  /// Wakes a worker, and starts one if fewer than `backlog` are idle. Throws if there is none and
  /// none can start.
  void wake_worker(std::size_t backlog);
  /// Unlocks, and wakes a worker for `next_event`, unless one will wake by then anyway. A worker
  /// that was woken under the lock would only go to sleep on that.
  void unlock_and_wake(Lock& lock) noexcept;

  /// Does one piece of work, for which it unlocks. Returns false, without unlocking, if there is
  /// none. After the work's `DeferredCallbacks` the model may be gone.
  virtual bool serve(Lock& lock, DrainMode mode) = 0;
  /// When there will be work although nobody calls for it. Only one idle worker waits for that, so
  /// whatever moves it forward, and a `serve` that may take long, must call `unlock_and_wake`.
  virtual Clock::time_point next_event() const { return Clock::time_point::max(); }
  /// Fails what has not started as `closed`, and unlocks.
  virtual void reject_pending(Lock& lock) = 0;

 private:
  static void stop_all();
  void start_worker();
  void ensure_idle_workers(std::size_t count);
  void work();

  platform::Origin origin_;
  std::size_t max_workers_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::thread> workers_;
  std::size_t idle_ = 0;
  /// The earliest time at which an idle worker is known to wake by itself.
  Clock::time_point timer_ = Clock::time_point::max();
  bool stopped_ = false;
};

/// Lasting threads for the parts of one blocking call. A thread for each call would be slower.
class ForkJoinPool final : public WorkerPool {
 public:
  explicit ForkJoinPool(std::size_t max_workers) : WorkerPool(max_workers) {}

  /// Returns when all have ended, and throws what the first of them to be listed threw. The caller
  /// does those that no worker has begun, so it finishes even on a pool that has stopped.
  void run_all(std::vector<std::function<void()>> parts);

 private:
  struct Part {
    explicit Part(std::function<void()> action) : task(std::move(action)) {}
    void run_once() {
      if (!begun.exchange(true)) task();
    }

    std::packaged_task<void()> task;
    std::future<void> ended = task.get_future();
    std::atomic<bool> begun = false;
  };

  bool serve(Lock& lock, DrainMode mode) override;
  void reject_pending(Lock& lock) override;

  std::deque<std::shared_ptr<Part>> waiting_;
};

/// Calls `body(thread)` for each of `threads`, side by side on a temporary pool. The calling thread
/// is thread 0. Returns when all have ended, and throws what the lowest of them threw.
void parallel_for(std::size_t threads, const std::function<void(std::size_t)>& body);

}  // namespace ortlane
