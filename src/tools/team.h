#pragma once

#include <barrier>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

namespace ortlane {

/// Threads that last from one round of a timing to the next. A thread's first call of ONNX Runtime
/// on a GPU takes tens of milliseconds, which must fall in the warm-up.
class Team {
 public:
  explicit Team(int members);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  /// Calls `work` on every member, the first being the calling thread, and waits for all. Throws
  /// what one of them threw.
  void run(const std::function<void(int member)>& work);

 private:
  void work_as(int member);

  std::barrier<> together_;
  const std::function<void(int)>* work_ = nullptr;  ///< Null to stop.
  std::vector<std::exception_ptr> failures_;
  std::vector<std::jthread> threads_;
};

}  // namespace ortlane
