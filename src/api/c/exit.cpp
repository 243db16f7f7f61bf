#include "api/c/exit.h"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <new>
#include <thread>

#include "api/c/boundary.h"
#include "core/text.h"
#include "platform/lifetime.h"

namespace ortlane::c {
namespace {

// A visit counts itself and then looks for an exit, and an exit does the converse. So one of the
// two sees the other.
std::atomic<int> visits = 0;
std::atomic<std::thread::id> exiting_thread;
std::atomic<std::chrono::nanoseconds> longest_wait;

/// A forked child has the counts of its parent's threads, but not the threads.
const platform::Origin& origin() {
  static const platform::Origin first_asked;
  return first_asked;
}

void wait_for_visits() {
  std::thread::id nobody;
  if (origin().forked()) return;
  if (!exiting_thread.compare_exchange_strong(nobody, std::this_thread::get_id())) return;
  const auto start = std::chrono::steady_clock::now();
  while (visits > 0 && std::chrono::steady_clock::now() - start < longest_wait.load()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

bool count_visit() {
  ++visits;
  const std::thread::id exiting = exiting_thread;
  return exiting != std::thread::id() && exiting != std::this_thread::get_id();
}

}  // namespace

Visit::Visit() noexcept : late_(count_visit()) {}

Visit::~Visit() { --visits; }

void Visit::refuse_if_late() const {
  if (late_) fail(ErrorCode::closed, "The process is exiting.");
}

}  // namespace ortlane::c

ortlane_error* ortlane_wait_at_exit(int64_t time_ns) {
  using namespace ortlane::c;
  return guard([&] {
    origin();
    longest_wait = std::chrono::nanoseconds(time_ns);
    ortlane::platform::set_exit_hook(ortlane::platform::ExitStep::wait_for_calls, wait_for_visits);
    // First, so that the workers are stopped once the calls have ended.
    ortlane::platform::watch_exit();
    // A long-lived process has used up the handlers that `watch_exit` allows itself.
    if (std::atexit(wait_for_visits) != 0) throw std::bad_alloc();
  });
}
