#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <variant>
#include <vector>

#include "ortlane/future.h"
#include "platform/process.h"

namespace ortlane {

/// What a `Future` shares with whoever finishes its request.
class Completion : public std::enable_shared_from_this<Completion> {
 public:
  using Outcome = std::variant<Outputs, std::exception_ptr>;

  /// `withdraw` takes the request out of its queue and fails it, unless it has started.
  Completion(std::shared_ptr<void> owner, std::function<bool(const Completion&)> withdraw)
      : owner_(std::move(owner)), withdraw_(std::move(withdraw)) {}

  /// Call once. It runs the callbacks.
  void finish(Outcome outcome);

 private:
  friend class Future;
  /// Throws rather than wait for a thread that this process does not have.
  std::unique_lock<std::mutex> lock_in_own_process();

  platform::Origin origin_;
  std::shared_ptr<void> owner_;  ///< Outlives the results, whose release uses the caller's stream.
  std::function<bool(const Completion&)> withdraw_;
  std::mutex mutex_;
  std::condition_variable finished_;
  bool done_ = false;
  Outcome outcome_;
  std::vector<std::function<void(const Future&)>> callbacks_;
};

}  // namespace ortlane
