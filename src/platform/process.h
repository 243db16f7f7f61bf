#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ortlane::platform {

/// An environment variable that is set and not empty.
std::optional<std::string> environment(const char* name);

std::filesystem::path executable_path();

/// The cores that this process may use.
int core_count();

/// The calling thread's number, as profilers and `top` show it.
int thread_id();

/// Bytes of this process in physical memory.
struct ResidentMemory {
  std::size_t now = 0;
  std::size_t peak = 0;
  std::size_t anonymous = 0;  ///< The part of `now` that no file backs.
};
ResidentMemory resident_memory();
void reset_resident_peak();

/// Runs this program again, with `extra` after its first argument, and returns what it prints.
/// Throws `std::system_error` if it cannot be started.
std::string run_self_again(const std::vector<std::string>& extra);

bool stderr_is_terminal();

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
