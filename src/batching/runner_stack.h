#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "analysis/layout.h"
#include "batching/batch_scheduler.h"
#include "core/non_copyable.h"
#include "exec/device_contexts.h"
#include "schedule/async_queue.h"

namespace ortlane {

class Batcher;

/// How one stage graph is batched and padded, as found from the options.
struct BatchLayout {
  std::optional<RowLayout> rows{};  ///< Absent without `max_batch`.
  Padding padding{};
  /// There are no `rows`, but requests may share the launches of plans for ranges.
  bool only_shares_launches = false;
};

/// Merges the concurrent calls of `runner`, whose ports callers know as `signature`, into batches.
std::unique_ptr<Runner> batched_runner(std::unique_ptr<Runner> runner, const Signature& signature,
                                       const RowLayout& rows, const TensorCopier& copier,
                                       const Options& options);

/// A stack of runners, and the queues in front of it.
class RunnerStack : NonCopyable {
 public:
  /// Puts the padding and batching of `batch_layout` around `runner`, whose ports callers know as
  /// `signature`.
  RunnerStack(std::unique_ptr<Runner> runner, const Signature& signature,
              const BatchLayout& batch_layout, const TensorCopier& copier, const Options& options);
  ~RunnerStack() { async_queue_->stop(); }

  const Signature& signature() const { return signature_; }
  Runner& runner() const { return *runner_; }
  /// Whether `submit` reads this request's inputs before it returns. If not, the job must own them.
  bool reads_at_once(const Request& request) const;
  void submit(std::unique_ptr<Job> job, bool owns_inputs, DeferredCallbacks& callbacks) const;
  void list_pools(std::vector<std::shared_ptr<WorkerPool>>& pools) const;

 private:
  Signature signature_;
  std::unique_ptr<Runner> runner_;
  Batcher* batcher_ = nullptr;  ///< `runner_`, if it is one.
  std::shared_ptr<AsyncQueue> async_queue_;
};

}  // namespace ortlane
