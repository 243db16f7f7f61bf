#include "platform/fork.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

namespace ortlane::platform {
namespace {

// The scope that a fork waits for may itself need the forking thread: a Python operator that is
// folded during a load needs the GIL.
constexpr std::chrono::seconds kLongestForkWait(10);

// Atomics and polling, since a mutex or a condition variable would itself not survive a fork.
constexpr int kForking = 1 << 30;
/// The threads that are in a scope, plus `kForking` while no other may enter one.
std::atomic<int> guarded_threads = 0;
std::atomic<int> waiting_forks = 0;
std::atomic<bool> fork_overran = false;
thread_local int guard_depth = 0;

void poll_again() { std::this_thread::sleep_for(std::chrono::microseconds(200)); }

int own_scopes() { return guard_depth > 0 ? 1 : 0; }

void before_fork() {
  const auto deadline = std::chrono::steady_clock::now() + kLongestForkWait;
  ++waiting_forks;
  for (;; poll_again()) {
    int seen = guarded_threads;
    const bool late = seen < kForking && std::chrono::steady_clock::now() > deadline;
    if ((seen == own_scopes() || late) &&
        guarded_threads.compare_exchange_strong(seen, seen + kForking)) {
      return;
    }
  }
}

void after_fork_in_parent() {
  guarded_threads -= kForking;
  --waiting_forks;
}

void after_fork_in_child() {
  if (guarded_threads.exchange(own_scopes()) != kForking + own_scopes()) fork_overran = true;
  waiting_forks = 0;
}

// At start-up, since a fork that has begun does not run a handler that is added later.
[[maybe_unused]] const int kForkHandlers =
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

void enter_scope(ForkGuard::Length length) {
  if (guard_depth++ > 0) return;
  while (length == ForkGuard::Length::long_lasting && waiting_forks > 0) poll_again();
  for (int seen = guarded_threads;;) {
    if (seen >= kForking) {
      poll_again();
      seen = guarded_threads;
    } else if (guarded_threads.compare_exchange_weak(seen, seen + 1)) {
      return;
    }
  }
}

void leave_scope() {
  if (--guard_depth == 0) --guarded_threads;
}

}  // namespace

ForkGuard::ForkGuard(Length length) { enter_scope(length); }
ForkGuard::~ForkGuard() { leave_scope(); }
bool ForkGuard::was_overrun() { return fork_overran; }

ForkGuard::Pause::Pause() : depth_(std::exchange(guard_depth, 0)) {
  if (depth_ > 0) --guarded_threads;
}

ForkGuard::Pause::~Pause() {
  if (depth_ == 0) return;
  enter_scope(Length::long_lasting);
  guard_depth = depth_;
}

void ForkSafeMutex::lock() {
  enter_scope(ForkGuard::Length::brief);
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  leave_scope();
}

}  // namespace ortlane::platform
