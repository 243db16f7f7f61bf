#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/non_copyable.h"
#include "platform/file.h"

namespace ortlane::platform {

/// A process that answers one request, by calling `answer_parent`. The request, the reply and what
/// the process prints are files in memory, so none of them reaches a disk. The process is killed
/// when this object is destroyed, or when the thread that created it ends.
class ChildProcess : NonCopyable {
 public:
  /// `command` is the program's path and its arguments. `variables` override those of this
  /// process's environment. Throws `unavailable` if the program cannot be started.
  ChildProcess(std::vector<std::string> command, std::string_view request,
               std::map<std::string, std::string> variables = {});
  ~ChildProcess();

  /// Returns whether the process has ended.
  bool wait_for(std::chrono::milliseconds time);
  /// Empty or incomplete if the process crashed.
  std::string reply() const { return read_file(reply_.own_path()); }
  std::string printed() const { return read_file(printed_.own_path()); }
  /// Such as "signal 11 (Segmentation fault)", with the last line that the process printed.
  std::string describe_exit() const;

 private:
  File request_ = File::in_memory();
  File reply_ = File::in_memory();
  File printed_ = File::in_memory();
  int process_ = 0;
  bool ended_ = false;
  std::optional<int> status_;  ///< Empty if the program's own SIGCHLD handling took the status.
};

/// The child's side of `ChildProcess`: sends `answer(request)` to the parent, and ends the process
/// without running destructors. Throws if this process was not started by a `ChildProcess`.
[[noreturn]] void answer_parent(const std::function<std::string(std::string_view)>& answer);

/// Looks for a program beside the library or executable that holds this code, and then in `folder`,
/// which may be relative to that place. Throws `unavailable`, naming both places.
std::filesystem::path find_helper_program(std::string_view name,
                                          const std::filesystem::path& folder);

}  // namespace ortlane::platform
