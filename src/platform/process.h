#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/non_copyable.h"

namespace ortlane::platform {

// All text here is UTF-8.

/// An environment variable that is set and not empty.
std::optional<std::string> environment(const char* name);

std::filesystem::path executable_path();
/// `executable_path`, and then this process's arguments.
std::vector<std::string> own_command_line();

/// The arguments of `main` after the program's name. Windows gives `main` a lossy copy.
std::vector<std::string> program_arguments(int count, char** words);

/// The cores that this process may use.
int core_count();

/// From now on the calling thread gets only the processor time that others leave.
void lower_thread_priority();

/// The calling thread's number, as profilers and `top` show it.
int thread_id();

bool stderr_is_terminal();

/// For a program, never the library: while this lives, the standard streams pass bytes unchanged,
/// and a terminal takes them as UTF-8 with escape sequences.
class Utf8Console : NonCopyable {
 public:
  Utf8Console();
  ~Utf8Console();  // NOLINT(performance-trivially-destructible): on Windows it has work to do.

 private:
  [[maybe_unused]] unsigned previous_code_page_ = 0;
};

/// The CPU's vendor, model and features, for cache keys and not for display.
std::string processor_kind();

/// For a program, never the library: defers Ctrl-C, SIGTERM and SIGHUP so that it can clean up. The
/// signal ends the process when this object is destroyed. A second signal ends it at once.
class Interruption : NonCopyable {
 public:
  Interruption();
  ~Interruption();

  /// Throws `cancelled` once a signal has come.
  void check() const;
};

}  // namespace ortlane::platform
