#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "batching/batch_queue.h"
#include "batching/batch_runner.h"
#include "schedule/job.h"
#include "threads/worker_pool.h"

namespace ortlane {

/// Where requests wait for a lane, in batches. Callers write their own rows, and those that wait
/// copy out their own results, so that the copying is spread over their threads.
class BatchScheduler final : public WorkerPool {
 public:
  /// `runner` and `config` must outlive the last request.
  BatchScheduler(BatchRunner& runner, const BatchConfig& config, std::chrono::nanoseconds max_delay,
                 std::size_t lanes);

  struct Release {
    void operator()(BatchScheduler* queue) const noexcept { queue->release_lane(); }
  };
  /// A lane for a caller to run its request on, or null if the request should join a batch.
  std::unique_ptr<BatchScheduler, Release> take_lane_for(std::int64_t rows, bool is_step = false);

  std::vector<Value> run(const BatchItem& item);
  /// Reads the item's inputs before it returns.
  void submit(const BatchItem& item, std::unique_ptr<Job> job, DeferredCallbacks& callbacks);

 private:
  struct Call;
  struct BatchBuffer;
  using Queue = BatchQueue<std::shared_ptr<BatchBuffer>, std::shared_ptr<Call>>;
  using Members = std::vector<Queue::Member>;

  /// Adds the call's rows from `first` on, as many as a batch holds. A failure is the call's.
  void join(const std::shared_ptr<Call>& call, const BatchItem& item, std::int64_t first,
            DeferredCallbacks& callbacks);
  /// The rows that a new batch has room for, if it starts with `rows` of the item's.
  std::int64_t capacity_for(const BatchItem& item, std::int64_t rows) const;
  std::shared_ptr<BatchBuffer> enter_queue(const std::shared_ptr<Call>& call, const BatchItem& item,
                                           Queue::Member& member);
  void await_shares(Call& call, const WaitLimit& wait_limit, std::size_t may_remain);
  /// Fails the call with the error of `outcome`, and returns true, unless it has started or ended.
  bool cancel(Call& call, WaitOutcome outcome);
  void release_lane() noexcept;
  void run_batch(Queue::PendingBatch batch);

  enum class CallState { waiting, started, gone };
  /// Call it under the lock. A call that has started is never taken out.
  template <class Leaves>
  Members withdraw_if(const Leaves& leaves);
  static void fail_all(Members members, const std::exception_ptr& error);

  bool serve(Lock& lock, DrainMode mode) override;
  Clock::time_point next_event() const override;
  void reject_pending(Lock& lock) override;

  BatchRunner& runner_;
  const BatchConfig& config_;
  std::size_t lanes_;
  std::atomic<std::size_t> buffer_bytes_ = 0;
  Queue queue_;
  Clock::time_point earliest_deadline_ = Clock::time_point::max();
  /// When a submitting thread last came back from waking a worker.
  std::atomic<Clock::time_point> woke_worker_{};
  bool has_worker_ = false;
};

}  // namespace ortlane
