#include "batching/runner_stack.h"

#include <algorithm>
#include <array>

#include "batching/batch_runner.h"
#include "batching/padding.h"
#include "exec/plan_manager.h"

namespace ortlane {

Batcher::Batcher(std::unique_ptr<Runner> inner, BatchConfig config, const Options& options,
                 std::size_t lanes)
    : RunnerWrapper(std::move(inner)),
      config_(std::move(config)),
      max_batch_(options.max_batch),
      runner_(RunnerWrapper::inner(), config_, options),
      queue_(std::make_shared<BatchScheduler>(runner_, config_, options.max_delay, lanes)) {}

std::vector<Value> Batcher::run(const Request& request) {
  const auto rows = config_.rows_of(request);
  if (!rows) return inner().run(request);
  config_.copier.refuse_capturing(request.stream);
  auto sizes = config_.padding.sizes_for(request);
  // A trial may be made by a worker, which must not wait for the others.
  if (request.planning == Planning::trial) return run_alone(request, *rows, std::move(sizes));
  if (*rows <= config_.buckets.largest()) {
    if (const auto lane = queue_->take_lane_for(*rows)) {
      return run_alone(request, *rows, std::move(sizes));
    }
  }
  return queue_->run(BatchItem(config_, request, *rows, std::move(sizes)));
}

std::vector<Value> Batcher::run_alone(const Request& request, std::int64_t rows,
                                      Padding::Sizes sizes) {
  const Buckets& buckets = config_.buckets;
  if (rows <= buckets.largest() && buckets.size_for(rows) == rows &&
      Padding::changes_nothing(sizes)) {
    return runner_.run_whole(request, rows);
  }
  const BatchItem item(config_, request, rows, std::move(sizes));
  ResultCollector collector(config_, item);
  if (request.planning != Planning::trial) runner_.note_wait(request.wait_limit.since);
  std::int64_t first = 0;
  do {
    const RowRange own{first, std::min(rows - first, buckets.largest())};
    Batch batch(config_, item, buckets.size_for(own.rows), Batch::Memory::pinned);
    batch.write(item, own, 0);
    batch.seal(own.rows);
    const auto slices =
        runner_.run(batch, std::array{RowRange{0, own.rows}}, {&request.wait_limit.stop, 1});
    collector.receive(own, slices.front());
    first += own.rows;
  } while (first < rows && !collector.failed());
  return collector.take();
}

void Batcher::submit(std::unique_ptr<Job> job, DeferredCallbacks& callbacks) {
  std::optional<BatchItem> item;
  try {
    const Request& request = job->request();
    item.emplace(config_, request, config_.rows_of(request).value(),
                 config_.padding.sizes_for(request));
  } catch (const std::exception&) {
    return callbacks.settle(std::move(job), current_error());
  }
  queue_->submit(*item, std::move(job), callbacks);
}

void Batcher::warm_up(const Request& request) {
  const auto rows = config_.rows_of(request);
  if (!rows) return inner().warm_up(request);
  std::vector<std::int64_t> buckets = config_.buckets.sizes();
  if (buckets.empty()) buckets.push_back(std::min(*rows, config_.buckets.largest()));
  // The largest first, so that the others fit in the memory that it leaves on each lane.
  for (const auto& sizes : config_.padding.all_sizes(request)) {
    const BatchItem item(config_, request, *rows, sizes);
    for (auto bucket = buckets.rbegin(); bucket != buckets.rend(); ++bucket) {
      const std::array own{RowRange{0, std::min(*rows, *bucket)}};
      Batch batch(config_, item, *bucket, Batch::Memory::pinned);
      batch.write(item, own.front(), 0);
      batch.seal(own.front().rows);
      batch.as_request(own, *bucket, [&](const Request& padded) { inner().warm_up(padded); });
    }
  }
}

void Batcher::count(Stats& stats) const {
  RunnerWrapper::count(stats);
  runner_.count(stats);
}

void Batcher::describe(Report& report) const {
  RunnerWrapper::describe(report);
  BatchingReport& batching = report.batching;
  // A model with state has a batcher for its own calls, and others for its sequences' steps.
  for (const BucketReport& bucket : runner_.describe()) {
    auto at = std::ranges::lower_bound(batching.buckets, bucket.rows, {}, &BucketReport::rows);
    if (at == batching.buckets.end() || at->rows != bucket.rows) {
      at = batching.buckets.insert(at, {.rows = bucket.rows});
    }
    at->batches += bucket.batches;
  }
  batching.max_batch = max_batch_;
  const Signature& ports = signature();
  for (std::size_t index = 0; index < ports.inputs.size(); ++index) {
    if (const auto axis = config_.layout.feeds[index])
      batching.axes[ports.inputs[index].name] = *axis;
  }
  for (std::size_t index = 0; index < ports.outputs.size(); ++index) {
    if (const auto axis = config_.layout.outputs[index]) {
      batching.axes[ports.outputs[index].name] = *axis;
    }
  }
}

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
