#pragma once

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
/// `exit` then runs the exit hook, and makes `exiting` true, before it destroys those objects.
void watch_exit();

/// Sets the function that stops our threads at exit. It may be called more than once.
void set_exit_hook(void (*hook)());

}  // namespace ortlane::platform
