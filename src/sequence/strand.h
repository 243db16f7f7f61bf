#pragma once

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "core/non_copyable.h"
#include "schedule/job.h"

namespace ortlane {

/// Keeps the calls on one sequence in order: each starts when the one before has ended.
class Strand final : public CancellableQueue, public std::enable_shared_from_this<Strand> {
 public:
  /// Sequences that may step together share `mutex`. A call then queues in all of them at once, so
  /// no two calls can each wait for the other.
  explicit Strand(std::shared_ptr<std::mutex> mutex) : mutex_(std::move(mutex)) {}

  /// Holds the strands of some sequences for a scope.
  class Guard : ortlane::NonCopyable {
   public:
    Guard(std::vector<Strand*> all, const WaitLimit& wait_limit, DeferredCallbacks& callbacks);
    ~Guard() { leave(); }

   private:
    void leave() noexcept;

    std::vector<Strand*> all_;
    DeferredCallbacks& callbacks_;
    std::condition_variable changed_;
  };

  using Start = void (*)(std::unique_ptr<Job> job, DeferredCallbacks& callbacks);
  /// Calls `start` when it is the job's turn. The job's follow-up must be `ending(job)`.
  void submit(std::unique_ptr<Job> job, Start start, DeferredCallbacks& callbacks);
  std::function<void(DeferredCallbacks&)> ending(const Job& job);
  bool withdraw(const FutureState& future_state) override;

 private:
  struct Ticket {
    const void* holder = nullptr;  ///< The `Guard` or the job that this entry is for.
    std::condition_variable* wake = nullptr;
    std::unique_ptr<Job> job{};  ///< Until it starts.
    Start start = nullptr;
  };

  void leave(const void* holder, DeferredCallbacks& callbacks);

  std::shared_ptr<std::mutex> mutex_;
  std::list<Ticket> tickets_;  ///< The first entry holds the strand, and the others wait.
};

}  // namespace ortlane
