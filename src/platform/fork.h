#pragma once

#include <mutex>

namespace ortlane::platform {

/// Makes a `fork` on another thread wait for the end of a scope. A child has only the thread that
/// forked, so a process-wide lock that another thread held, ours or ONNX Runtime's, would stay
/// locked there. Scopes may nest.
class ForkGuard {
 public:
  /// A long scope lets a waiting fork go first, so no other scope may wait for one to begin.
  enum class Length { brief, long_lasting };

  explicit ForkGuard(Length length = Length::brief);
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();

  /// Lets forks through in the middle of this thread's scopes, where it holds no such lock. A
  /// callback needs this, since it may wait for the forking thread, as for Python's GIL.
  class Pause {
   public:
    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

   private:
    int depth_;
  };

  /// Whether this process, or an ancestor, was forked during a scope. A fork waits for only 10 s.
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
