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
/// `exit` then runs the exit hooks, and makes `exiting` true, before it destroys those objects.
void watch_exit();

/// In their order: the calls that are waited for may need the workers.
enum class ExitStep { wait_for_calls, stop_workers };

/// One exit may call `hook` several times.
void set_exit_hook(ExitStep step, void (*hook)());

}  // namespace ortlane::platform
