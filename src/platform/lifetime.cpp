#include "platform/lifetime.h"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>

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
struct MainThreadSentinel {
  MainThreadSentinel() = default;
  MainThreadSentinel(const MainThreadSentinel&) = delete;
  MainThreadSentinel& operator=(const MainThreadSentinel&) = delete;
  ~MainThreadSentinel() { run_exit_hooks(); }
};

bool watch_main_thread() noexcept {
  if (getpid() != gettid()) return false;
  [[maybe_unused]] thread_local const MainThreadSentinel sentinel;
  return true;
}

// A program's main thread may never call us.
[[maybe_unused]] const bool kWatchedFromTheStart = watch_main_thread();

}  // namespace

Origin::Origin() : forks_(fork_count) {
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { ++fork_count; });
}

bool Origin::forked() const { return forks_ != fork_count.load(std::memory_order_relaxed); }
bool Origin::abandoned() const { return forked() || exiting(); }
bool exiting() { return exit_began.load(std::memory_order_relaxed); }

void watch_exit() {
  watch_main_thread();
  // Each call costs memory for good, and libraries construct their statics on their first uses.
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

}  // namespace ortlane::platform
