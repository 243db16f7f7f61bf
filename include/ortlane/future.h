#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <utility>

#include "ortlane/export.h"
#include "ortlane/value.h"

namespace ortlane {

class FutureState;

/// The result of `submit`. Copies share it, and dropping them all leaves the request running.
class ORTLANE_API Future {
 public:
  explicit Future(std::shared_ptr<FutureState> future_state)
      : future_state_(std::move(future_state)) {}

  /// Waits, then returns the results or throws the request's error. It may be called again.
  Outputs get() const;
  bool done() const;
  /// Returns whether the request is done.
  bool wait_for(std::chrono::nanoseconds time) const;
  /// Withdraws a request that has not started, which then fails as `cancelled`.
  bool cancel() const;
  /// Calls `callback` once the request is done: at once if it already is, else on the thread that
  /// finishes it. It should not wait for other requests. What it throws is dropped.
  void on_done(std::function<void(const Future&)> callback) const;

 private:
  FutureState& future_state() const;

  std::shared_ptr<FutureState> future_state_;
};

}  // namespace ortlane
