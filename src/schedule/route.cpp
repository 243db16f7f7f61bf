#include "schedule/route.h"

#include <algorithm>

#include "exec/plan_manager.h"
#include "schedule/padder.h"

namespace ortlane {

RunnerStack::RunnerStack(std::unique_ptr<Runner> runner, const Signature& signature,
                         const BatchLayout& batch_layout, const TensorCopier& copier,
                         const Options& options)
    : signature_(batch_layout.rows ? with_open_rows(signature, *batch_layout.rows) : signature),
      runner_(std::move(runner)) {
  const std::size_t concurrency = runner_->concurrency();
  if (const auto& rows = batch_layout.rows) {
    BatchConfig config{.signature = signature_,
                       .layout = *rows,
                       .padding = batch_layout.padding,
                       .buckets = Buckets(options, rows->fixed_rows, copier.device() != nullptr),
                       .copier = copier,
                       .tracks_plans = options.verify > 0};
    const std::size_t lanes = copier.device() != nullptr ? lanes_for(options) : concurrency;
    auto batcher = std::make_unique<Batcher>(std::move(runner_), std::move(config), options, lanes);
    batcher_ = batcher.get();
    runner_ = std::move(batcher);
  } else if (!batch_layout.padding.empty()) {
    runner_ = padder(std::move(runner_), batch_layout.padding, copier);
  }
  async_queue_ = std::make_shared<AsyncQueue>(*runner_, std::min(concurrency, options.max_queue));
}

void RunnerStack::submit(std::unique_ptr<Job> job, DeferredCallbacks& callbacks) const {
  if (reads_at_once(job->request())) return batcher_->submit(std::move(job), callbacks);
  async_queue_->submit(std::move(job), callbacks);
}

void RunnerStack::list_pools(std::vector<std::shared_ptr<WorkerPool>>& pools) const {
  pools.push_back(async_queue_);
  if (batcher_ != nullptr) pools.push_back(batcher_->pool());
}

}  // namespace ortlane
