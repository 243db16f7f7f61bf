#pragma once

#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <variant>
#include <vector>

#include "core/request.h"
#include "core/waiting.h"
#include "schedule/completion.h"

namespace ortlane {

/// What came of a request: a value for each fetch, or an `Error`.
using Result = std::variant<std::vector<Value>, std::exception_ptr>;

/// In a `catch` block: the exception at hand, as an `Error`.
std::exception_ptr current_error() noexcept;
/// The error of a wait that did not end in `ready`.
std::exception_ptr error_of(WaitOutcome outcome) noexcept;
std::exception_ptr closed_error() noexcept;

class DeferredCallbacks;

/// A submitted request, with its place in the model's queue.
class Job {
 public:
  explicit Job(std::shared_ptr<void> owner)
      : future_state_(std::make_shared<FutureState>(std::move(owner))) {}
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  const std::shared_ptr<FutureState>& future_state() const { return future_state_; }
  virtual const Request& request() const = 0;
  /// Called once, last of all. What it throws fails the request.
  virtual Outputs conclude(Result result) = 0;
  /// What to do once the job is gone and its future is done.
  virtual std::function<void(DeferredCallbacks&)> follow_up() const { return nullptr; }

 private:
  std::shared_ptr<FutureState> future_state_;
};

/// Ends jobs. Their callbacks run when it is destroyed, because one may close or destroy the model,
/// which waits for every job: so the thread must then hold no job and no lock.
class DeferredCallbacks {
 public:
  DeferredCallbacks() = default;
  DeferredCallbacks(const DeferredCallbacks&) = delete;
  DeferredCallbacks& operator=(const DeferredCallbacks&) = delete;
  ~DeferredCallbacks();

  /// Destroys the job, and makes its future done. The thread must hold no lock.
  void settle(std::unique_ptr<Job> job, Result result);

 private:
  std::deque<std::function<void(DeferredCallbacks&)>> follow_ups_;
  std::vector<std::shared_ptr<FutureState>> settled_;
};

}  // namespace ortlane
