#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "core/request.h"
#include "ortlane/future.h"

namespace ortlane {

/// A submitted request.
class Job {
 public:
  Job() = default;
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  /// Exactly one of these is called, and the job is destroyed, before its future is done.
  virtual Outputs run() = 0;
  virtual void abandon() noexcept = 0;
  /// What must outlive the job's results.
  virtual std::shared_ptr<void> owner() const { return nullptr; }
};

/// Runs jobs in order, on threads that it starts as they are needed.
class Dispatcher {
 public:
  explicit Dispatcher(std::size_t max_workers);
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  ~Dispatcher() { stop(); }

  /// A job that has not started by `deadline` fails as `timeout`.
  Future submit(std::unique_ptr<Job> job, std::optional<Clock::time_point> deadline);
  /// Fails the waiting jobs as `closed`, and waits for the running ones. A worker may call it.
  /// It also happens when the process exits.
  void stop() noexcept;
  /// The same, but runs the waiting jobs first.
  void finish() noexcept;

  class Queue;

 private:
  std::shared_ptr<Queue> queue_;
};

}  // namespace ortlane
