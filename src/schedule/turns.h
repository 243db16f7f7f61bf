#pragma once

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "schedule/job.h"

namespace ortlane {

/// Keeps the calls on one sequence in order: each starts when the one before has ended.
class Turns final : public Line, public std::enable_shared_from_this<Turns> {
 public:
  /// Sequences that may step together share `mutex`. A call then queues in all of them at once, so
  /// no two calls can each wait for the other.
  explicit Turns(std::shared_ptr<std::mutex> mutex) : mutex_(std::move(mutex)) {}

  /// Holds the turn of some sequences for a scope.
  class Turn {
   public:
    Turn(std::vector<Turns*> all, const WaitLimit& wait_limit, Aftermath& aftermath);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { leave(); }

   private:
    void leave() noexcept;

    std::vector<Turns*> all_;
    Aftermath& aftermath_;
    std::condition_variable changed_;
  };

  using Start = void (*)(std::unique_ptr<Job> job, Aftermath& aftermath);
  /// Calls `start` when it is the job's turn. The job's follow-up must be `ending(job)`.
  void submit(std::unique_ptr<Job> job, Start start, Aftermath& aftermath);
  std::function<void(Aftermath&)> ending(const Job& job);
  bool withdraw(const Completion& completion) override;

 private:
  struct Ticket {
    const void* holder = nullptr;  ///< A `Turn`, or a job's completion.
    std::condition_variable* wake = nullptr;
    std::unique_ptr<Job> job{};  ///< Until it starts.
    Start start = nullptr;
  };

  void leave(const void* holder, Aftermath& aftermath);

  std::shared_ptr<std::mutex> mutex_;
  std::list<Ticket> tickets_;  ///< The first has the turn.
};

}  // namespace ortlane
