#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <vector>

#include "schedule/crew.h"

namespace ortlane {

/// Lasting threads for the parts of one blocking call. A thread for each call would be slower.
class ForkJoinPool final : public WorkerPool {
 public:
  explicit ForkJoinPool(std::size_t max_workers) : WorkerPool(max_workers) {}

  /// Returns when all have ended, and throws what the first of them to be listed threw. The caller
  /// does those that no worker has begun, so it finishes even on a crew that has stopped.
  void run_all(std::vector<std::function<void()>> parts);
  bool withdraw(const FutureState& /*completion*/) override { return false; }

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

}  // namespace ortlane
