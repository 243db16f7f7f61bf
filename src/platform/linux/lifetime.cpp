#include "platform/lifetime.h"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>
#include <utility>

#include "platform/process.h"

namespace ortlane::platform {
namespace {

std::atomic<unsigned> fork_count = 0;
std::atomic<bool> exit_began = false;
std::array<std::atomic<void (*)()>, 2> exit_hooks{};

void run_exit_hooks() {
  for (const auto& step : exit_hooks) {
    if (auto* hook = step.load()) hook();
  }
}

/// `exit` destroys its thread's thread-local objects before any static one, also before those
/// that a library constructed later than our last `atexit` call.
struct MainThreadSentinel : NonCopyable {
  ~MainThreadSentinel() { run_exit_hooks(); }
};

bool watch_main_thread() noexcept {
  if (getpid() != thread_id()) return false;
  [[maybe_unused]] thread_local const MainThreadSentinel sentinel;
  return true;
}

// Runs at start-up, because a program's main thread may never call ortlane.
[[maybe_unused]] const bool kWatchedFromTheStart = watch_main_thread();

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

Origin::Origin() : forks_(fork_count) {
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { ++fork_count; });
}

bool Origin::forked() const { return forks_ != fork_count.load(std::memory_order_relaxed); }
bool Origin::abandoned() const { return forked() || exiting(); }
bool exiting() { return exit_began.load(std::memory_order_relaxed); }

void watch_exit() {
  watch_main_thread();
  // An `atexit` handler is never freed, so stop once libraries have had time to construct their
  // statics.
  static std::atomic<int> calls = 0;
  if (calls >= 256) return;
  ++calls;
  static_cast<void>(std::atexit([] {
    run_exit_hooks();
    exit_began = true;
  }));
}

void set_exit_hook(ExitStep step, void (*hook)()) {
  exit_hooks.at(static_cast<std::size_t>(step)) = hook;
}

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
