#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <variant>
#include <vector>

#include "ortlane/future.h"
#include "platform/lifetime.h"

namespace ortlane {

class FutureState;

/// Somewhere that submitted requests wait.
class CancellableQueue {
 public:
  CancellableQueue() = default;
  CancellableQueue(const CancellableQueue&) = delete;
  CancellableQueue& operator=(const CancellableQueue&) = delete;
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
  /// Has a stop do what `Future::cancel` does. Call it once, when the request is in its first line.
  /// A line that it enters later must look at the token under its own lock.
  void withdraw_on(const std::stop_token& stop);
  /// Makes the future done. Call it once, and then `announce`.
  void settle(Outcome outcome);
  /// Runs the callbacks, which may close or destroy the model.
  void announce();

 private:
  friend class Future;
  /// Throws rather than wait for a thread that this process does not have.
  std::unique_lock<std::mutex> lock_in_own_process();

  platform::Origin origin_;
  std::shared_ptr<void> owner_;  ///< Outlives the results, whose release uses the caller's stream.
  std::mutex mutex_;
  std::condition_variable finished_;
  std::weak_ptr<CancellableQueue> queue_;
  bool done_ = false;
  Outcome outcome_;
  std::vector<std::function<void(const Future&)>> callbacks_;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
};

}  // namespace ortlane
