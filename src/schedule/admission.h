#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "core/request.h"

namespace ortlane {

[[noreturn]] void throw_closed();

/// Counts the requests that are waiting or running, to push back on callers and to close safely.
class AdmissionControl {
 public:
  explicit AdmissionControl(std::size_t capacity) : capacity_(capacity) {}

  struct Leave {
    void operator()(AdmissionControl* admission) const noexcept { admission->leave(); }
  };
  using Ticket = std::unique_ptr<AdmissionControl, Leave>;

  /// Throws `closed`, `queue_full`, `timeout` or `cancelled`.
  Ticket enter(WhenFull when_full, const WaitLimit& wait_limit);
  /// For work that is no request, and so does not wait for room. Throws `closed`.
  Ticket enter_past_queue();

  /// Calls `action` if nobody is inside, and lets nobody in meanwhile. Returns whether it did.
  /// Throws `closed`.
  bool if_empty(const std::function<void()>& action);

  RequestCounts& request_counts() { return request_counts_; }
  const RequestCounts& request_counts() const { return request_counts_; }
  /// When the last ticket was given back. Nothing while somebody is inside.
  std::optional<Clock::time_point> idle_since();

  /// Turns away whoever waits or comes later.
  void close();
  void wait_until_empty();
  /// Returns whether it is.
  bool wait_until_empty(std::chrono::milliseconds at_most);

 private:
  void leave() noexcept;

  std::size_t capacity_;
  std::mutex mutex_;
  std::condition_variable room_;
  std::condition_variable empty_;
  std::size_t inside_ = 0;
  Clock::time_point emptied_ = Clock::now();
  bool closed_ = false;
  RequestCounts request_counts_;
};

}  // namespace ortlane
