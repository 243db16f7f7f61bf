#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <variant>
#include <vector>

#include "core/non_copyable.h"
#include "core/request.h"
#include "core/waiting.h"
#include "ortlane/future.h"
#include "platform/lifetime.h"

namespace ortlane {

class FutureState;
class Job;

/// Somewhere that submitted requests wait.
class CancellableQueue : NonCopyable {
 public:
  virtual ~CancellableQueue() = default;

  /// Takes the request out and fails it as `cancelled`. False if it has started, or is not here.
  virtual bool withdraw(const FutureState& future_state) = 0;
};

/// What a `Future` shares with whoever finishes its request.
class FutureState : public std::enable_shared_from_this<FutureState> {
 public:
  using Outcome = std::variant<Outputs, std::exception_ptr>;

  explicit FutureState(std::shared_ptr<void> owner) : owner_(std::move(owner)) {}

  /// Says where `Future::cancel` finds the request from now on.
  void waits_in(std::weak_ptr<CancellableQueue> queue);
  /// Has a stop do what `Future::cancel` does. Call it once, when the request is in its first
  /// queue. A queue that it enters later must look at the token under its own lock.
  void withdraw_on(const std::stop_token& stop);
  /// Destroys the request's job, but frees its memory only with this object. That is usually on the
  /// thread that allocated it, whose allocator a worker would otherwise contend for.
  void destroy(std::unique_ptr<Job> job);
  /// The caller's future. Its last copy releases the results, which a worker could otherwise do
  /// after the caller has destroyed the stream that they are used on. Call it once.
  Future future();
  /// Makes the future done. Call it once, and then `notify`.
  void settle(Outcome outcome);
  /// Runs the callbacks, which may close or destroy the model.
  void notify();

 private:
  friend class Future;
  struct FreeJobMemory {
    void operator()(void* memory) const { ::operator delete(memory); }
  };

  /// Throws rather than wait for a thread that this process does not have.
  std::unique_lock<std::mutex> lock_in_own_process();

  platform::Origin origin_;
  std::shared_ptr<void> owner_;  ///< Outlives the results, whose release uses the caller's stream.
  std::mutex mutex_;
  std::condition_variable finished_;
  std::weak_ptr<CancellableQueue> queue_;
  bool done_ = false;
  bool has_callbacks_ = false;
  Outcome outcome_;
  std::unique_ptr<void, FreeJobMemory> job_memory_;
  std::vector<std::function<void(const Future&)>> callbacks_;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
};

/// What came of a request: a value for each fetch, or an `Error`.
using Result = std::variant<std::vector<Value>, std::exception_ptr>;

/// In a `catch` block: the exception at hand, as an `Error`.
std::exception_ptr current_error() noexcept;
/// The error of a wait that did not end in `ready`.
std::exception_ptr error_of(WaitOutcome outcome) noexcept;
std::exception_ptr closed_error() noexcept;

class DeferredCallbacks;

/// A submitted request, with its place in the model's queue.
class Job : NonCopyable {
 public:
  explicit Job(std::shared_ptr<void> owner)
      : future_state_(std::make_shared<FutureState>(std::move(owner))) {}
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
class DeferredCallbacks : NonCopyable {
 public:
  ~DeferredCallbacks();

  /// Destroys the job, and makes its future done. The thread must hold no lock.
  void settle(std::unique_ptr<Job> job, Result result);

 private:
  std::list<std::function<void(DeferredCallbacks&)>> follow_ups_;
  std::vector<std::shared_ptr<FutureState>> settled_;
};

}  // namespace ortlane
