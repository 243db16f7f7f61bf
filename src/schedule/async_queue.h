#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <unordered_map>

#include "exec/runner.h"
#include "schedule/job.h"
#include "threads/worker_pool.h"

namespace ortlane {

/// Runs submitted jobs in order, each through a blocking call on a worker.
class AsyncQueue final : public WorkerPool, public CancellableQueue {
 public:
  /// `runner` must outlive the last job.
  AsyncQueue(Runner& runner, std::size_t max_workers) : WorkerPool(max_workers), runner_(runner) {}

  /// The job's inputs must stay valid until it ends. If it has not started by its deadline, it
  /// fails as `timeout`.
  void submit(std::unique_ptr<Job> job, DeferredCallbacks& callbacks);
  bool withdraw(const FutureState& future_state) override;

 private:
  struct Entry {
    std::unique_ptr<Job> job;
    Clock::time_point deadline;
  };

  static void fail_all(std::list<Entry> entries, const std::exception_ptr& error);
  /// Moves a waiting entry to the end of `taken`. Call it under the lock.
  void take(std::list<Entry>::iterator entry, std::list<Entry>& taken);
  std::list<Entry> take_expired();
  bool serve(Lock& lock, DrainMode mode) override;
  void reject_pending(Lock& lock) override;

  Runner& runner_;
  std::list<Entry> waiting_;
  std::unordered_map<const FutureState*, std::list<Entry>::iterator> places_;  ///< In `waiting_`.
  Clock::time_point earliest_ = Clock::time_point::max();
};

}  // namespace ortlane
