#pragma once

// What `fork` and `exit` require of objects that own threads, locks or GPU resources.

#include <mutex>

#include "core/non_copyable.h"

namespace ortlane::platform {

/// Remembers which process made an object. Threads and CUDA do not survive a fork, and other
/// libraries' static objects do not survive `exit`, so clean-up after either is skipped.
class Origin {
 public:
  Origin();
  bool forked() const;
  /// True in a forked child, and once the process is exiting.
  bool abandoned() const;

 private:
  unsigned forks_;
};

bool exiting();

/// Call after anything that may have constructed static objects in a library that we use.
/// `exit` then runs the exit hooks, and makes `exiting` true, before it destroys those objects.
void watch_exit();

/// The order in which the exit hooks run. Calls in flight may need the workers, so those stop last.
enum class ExitStep { wait_for_calls, stop_workers };

/// One exit may call `hook` several times.
void set_exit_hook(ExitStep step, void (*hook)());

/// Makes a `fork` on another thread wait for the end of a scope. A child has only the thread that
/// forked, so a process-wide lock that another thread held, ours or ONNX Runtime's, would stay
/// locked there. Scopes may nest.
class ForkGuard : NonCopyable {
 public:
  /// A `long_lasting` scope does not begin while a fork is waiting, so no thread inside a scope may
  /// wait for one to begin.
  enum class Length { brief, long_lasting };

  explicit ForkGuard(Length length = Length::brief);
  ~ForkGuard();

  /// Allows forks in the middle of this thread's scopes, where it holds no process-wide lock. A
  /// callback needs this, since it may wait for the forking thread, as for Python's GIL.
  class Pause : NonCopyable {
   public:
    Pause();
    ~Pause();

   private:
    int depth_;
  };

  /// Whether this process, or an ancestor, was forked during a scope, because the scope outlasted
  /// the 10 s for which a fork waits.
  static bool was_overrun();
};

/// A process-wide mutex that no forked child inherits locked.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

}  // namespace ortlane::platform
