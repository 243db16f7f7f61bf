#pragma once

// A process that runs this library's code, and none of its caller's `main`.
//
// There is no helper program to install or to find: the worker is the file that holds our code. A
// shared libortlane is run by the dynamic loader, through its ELF entry point. A program that links
// us statically is started again, and one of its initializers takes over before `main`.

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/file.h"

namespace ortlane::platform {

using Initializer = void(int count, char** arguments, char** environment);

/// The two ways in. Both call `serve_as_worker`.
struct WorkerEntries {
  void (*library)();     ///< The shared library's entry point.
  Initializer* program;  ///< Does nothing unless `started_as_worker`.
};

/// It does not outlive this object, nor the thread that made it.
class Worker {
 public:
  /// `variables`, each "NAME=VALUE", join the environment. Throws `unavailable`.
  Worker(const WorkerEntries& entries, std::string_view request,
         std::vector<std::string> variables);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  /// Returns whether it has ended.
  bool wait_for(std::chrono::milliseconds time);
  /// Once it has ended. Empty unless it got to write all of one.
  std::optional<std::string> reply() const;
  /// Such as "signal 11 (Segmentation fault)", with the last line that it printed.
  std::string how_it_ended() const;

 private:
  File mailbox_ = File::in_memory();
  File printed_ = File::in_memory();
  std::size_t reply_offset_ = 0;
  int process_ = 0;
  bool ended_ = false;
  std::optional<int> status_;  ///< Lost if the program collects all its children itself.
};

bool started_as_worker(int count, char** arguments);

/// Constructs the static objects of this file that start-up has not reached: those after `caller`,
/// or all if that is null. Then answers the request, and ends the process.
[[noreturn]] void serve_as_worker(Initializer* caller, std::string (*answer)(std::string_view));

}  // namespace ortlane::platform
