#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/non_copyable.h"

namespace ortlane::platform {

/// The environment variable through which a child learns its parent's number.
inline constexpr const char* kParentVariable = "ORTLANE_PARENT_PID";

/// A process that answers one request, by calling `answer_parent`. The request, the reply and what
/// the process prints stay in memory, so none of them reaches a disk. The process is killed when
/// this object is destroyed, or when this process ends, and on Linux with the creating thread.
class ChildProcess : NonCopyable {
 public:
  /// `command` is the program's path and its arguments. `variables` override those of this
  /// process's environment. Throws `unavailable` if the program cannot be started.
  ChildProcess(std::vector<std::string> command, std::string_view request,
               std::map<std::string, std::string> variables = {});
  ~ChildProcess();

  /// Returns whether the process has ended.
  bool wait_for(std::chrono::milliseconds time);
  /// Once the process has ended. Empty or incomplete if it crashed.
  std::string reply() const;
  std::string printed() const;
  /// Such as "signal 11 (Segmentation fault)", with the last line that the process printed.
  std::string describe_exit() const;

 private:
  struct State;
  std::string describe_status() const;

  std::unique_ptr<State> state_;
};

/// The child's side of `ChildProcess`: sends `answer(request)` to the parent, and ends the process
/// without running destructors. Throws if this process was not started by a `ChildProcess`.
[[noreturn]] void answer_parent(const std::function<std::string(std::string_view)>& answer);

/// Looks for a program beside the library or executable that holds this code, and then in `folder`,
/// which may be relative to that place. `name` has no ".exe". Throws `unavailable`, naming both
/// places.
std::filesystem::path find_helper_program(std::string_view name,
                                          const std::filesystem::path& folder);

}  // namespace ortlane::platform
