#include "batching/runner_stack.h"

#include <algorithm>
#include <array>

#include "batching/batch_runner.h"
#include "batching/padding.h"
#include "exec/growing_tensor.h"
#include "exec/plan_manager.h"

namespace ortlane {
namespace {

/// Whether calls of one row can differ in shape.
bool has_other_open_sizes(const BatchConfig& config) {
  for (std::size_t feed = 0; feed < config.signature.inputs.size(); ++feed) {
    const auto& shape = config.signature.inputs[feed].shape;
    if (!shape || std::ranges::count_if(*shape, [](const Dimension& each) {
                    return each.size < 0;
                  }) > (config.layout.feeds[feed] ? 1 : 0))
      return true;
  }
  return false;
}

/// Pads each request and trims its results, for `pad` without `max_batch`. The batcher pads as it
/// writes rows into a batch, which saves a copy each way.
class Padder final : public RunnerWrapper {
 public:
  Padder(std::unique_ptr<Runner> inner, Padding padding, TensorCopier copier)
      : RunnerWrapper(std::move(inner)), padding_(std::move(padding)), copier_(std::move(copier)) {}

  std::vector<Value> run(const Request& request) override {
    const auto sizes = padding_.sizes_for(request);
    if (Padding::changes_nothing(sizes)) return inner().run(request);
    Inputs inputs;
    const auto made = padding_.run_or_unpad(padding_.resized(request, sizes, inputs), sizes,
                                            [&](const Request& own) { return inner().run(own); });

    OutputAssembler assembler(copier_, signature(), request);
    TensorCopier::CopyBatch copies(copier_, request);
    for (std::size_t index = 0; index < made.size(); ++index) {
      const Fetch& fetch = request.fetches[index];
      if (made[index].kind() != Value::Kind::tensor) {
        assembler.put(index, made[index]);
        continue;
      }
      const TensorView& tensor = made[index].tensor().view();
      Shape trimmed = padding_.trimmed_shape(fetch.port, tensor.shape(), sizes);
      if (trimmed == tensor.shape() && fetch.into == nullptr) {
        assembler.put(index, made[index]);
      } else {
        assembler.put(index, tensor, std::move(trimmed), std::nullopt, copies);
      }
    }
    copies.finish();
    return assembler.take();
  }

  void warm_up(const Request& request) override {
    for (const auto& sizes : padding_.all_sizes(request)) {
      Inputs inputs;
      inner().warm_up(padding_.resized(request, sizes, inputs));
    }
  }

 private:
  Padding padding_;
  TensorCopier copier_;
};

}  // namespace

/// Merges concurrent requests into batches, and splits the results. Requests of one row whose sizes
/// vary are not stacked: the runner takes them together, as they are.
class Batcher final : public RunnerWrapper {
 public:
  /// `lanes` batches run at once.
  Batcher(std::unique_ptr<Runner> inner, BatchConfig config, const Options& options,
          std::size_t lanes)
      : RunnerWrapper(std::move(inner)),
        config_(std::move(config)),
        max_batch_(options.max_batch),
        may_share_launches_(Batcher::serves_ranges() && config_.layout.fixed_rows == 0 &&
                            has_other_open_sizes(config_)),
        runner_(RunnerWrapper::inner(), config_, options),
        queue_(std::make_shared<BatchScheduler>(runner_, config_, options.max_delay, lanes)) {}

  ~Batcher() override { queue_->stop(); }

  const Signature& signature() const override { return config_.signature; }
  std::vector<Value> run(const Request& request) override {
    if (const std::string key = sharing_key(request); !key.empty()) {
      if (const auto lane = queue_->take_lane_for(1, request.planning == Planning::never))
        return run_together(std::array{&request}, request.wait_limit).front().take();
      return queue_->run(BatchItem(request, key));
    }
    const auto rows = rows_to_stack(request);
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

  bool serves_ranges() const override { return config_.padding.empty() && inner().serves_ranges(); }

  std::string sharing_key(const Request& request) override {
    return may_share_a_launch(request) ? inner().sharing_key(request) : std::string();
  }

  std::vector<Outcome> run_together(Requests requests, const WaitLimit& limit) override {
    std::vector<Outcome> outcomes;
    for (const Request* request : requests) runner_.note_start(request->wait_limit, Clock::now());
    while (outcomes.size() < requests.size()) {
      const Requests rest = requests.subspan(outcomes.size());
      const auto count = std::min<std::size_t>(rest.size(), config_.buckets.largest());
      const WaitLimit own = outcomes.empty() ? limit : limit.once_started();
      std::ranges::move(runner_.run_together(rest.first(count), own), std::back_inserter(outcomes));
    }
    return outcomes;
  }

  void warm_up(const Request& request) override {
    const auto rows = rows_to_stack(request);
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

  void count(Stats& stats) const override {
    RunnerWrapper::count(stats);
    runner_.count(stats);
  }

  void describe(Report& report) const override {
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

  bool reads_at_once(const Request& request) {
    return sharing_key(request).empty() && rows_to_stack(request).has_value();
  }

  /// Leaves a job that can join no batch where it is.
  void try_to_submit(std::unique_ptr<Job>& job, bool owns_inputs, DeferredCallbacks& callbacks) {
    std::optional<BatchItem> item;
    try {
      const Request& request = job->request();
      if (const std::string key = owns_inputs ? sharing_key(request) : ""; !key.empty()) {
        item.emplace(request, key);
      } else if (const auto rows = rows_to_stack(request)) {
        item.emplace(config_, request, *rows, config_.padding.sizes_for(request));
      }
    } catch (const std::exception&) {
      return callbacks.settle(std::move(job), current_error());
    }
    if (item) queue_->submit(*item, std::move(job), callbacks);
  }

  std::shared_ptr<WorkerPool> pool() const { return queue_; }

 private:
  bool may_share_a_launch(const Request& request) const {
    return may_share_launches_ && request.planning != Planning::trial && !request.stream &&
           !request.brings_device_memory() && config_.rows_of(request).value_or(1) == 1;
  }

  /// No copy here knows of the room that growing state may have.
  std::optional<std::int64_t> rows_to_stack(const Request& request) const {
    if (request.planning == Planning::never && has_feed_with_room(request)) return std::nullopt;
    return config_.rows_of(request);
  }

  std::vector<Value> run_alone(const Request& request, std::int64_t rows, Padding::Sizes sizes) {
    const Buckets& buckets = config_.buckets;
    if (rows <= buckets.largest() && buckets.size_for(rows) == rows &&
        Padding::changes_nothing(sizes)) {
      return runner_.run_whole(request, rows);
    }
    const BatchItem item(config_, request, rows, std::move(sizes));
    ResultCollector collector(config_, item);
    if (request.planning != Planning::trial) runner_.note_start(request.wait_limit, Clock::now());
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

  BatchConfig config_;
  std::int64_t max_batch_;
  bool may_share_launches_;
  BatchRunner runner_;
  std::shared_ptr<BatchScheduler> queue_;
};

namespace {

std::unique_ptr<Batcher> make_batcher(std::unique_ptr<Runner> runner, const Signature& signature,
                                      const RowLayout& rows, const Padding& padding,
                                      const TensorCopier& copier, const Options& options) {
  BatchConfig config{.signature = with_open_rows(signature, rows),
                     .layout = rows,
                     .padding = padding,
                     .buckets = Buckets(options, rows.fixed_rows, copier.device() != nullptr),
                     .copier = copier,
                     .tracks_plans = options.verify > 0};
  const std::size_t lanes = copier.device() != nullptr ? lanes_for(options) : runner->concurrency();
  return std::make_unique<Batcher>(std::move(runner), std::move(config), options, lanes);
}

}  // namespace

std::unique_ptr<Runner> batched_runner(std::unique_ptr<Runner> runner, const Signature& signature,
                                       const RowLayout& rows, const TensorCopier& copier,
                                       const Options& options) {
  return make_batcher(std::move(runner), signature, rows, {}, copier, options);
}

RunnerStack::RunnerStack(std::unique_ptr<Runner> runner, const Signature& signature,
                         const BatchLayout& batch_layout, const TensorCopier& copier,
                         const Options& options)
    : signature_(batch_layout.rows ? with_open_rows(signature, *batch_layout.rows) : signature),
      runner_(std::move(runner)) {
  const std::size_t concurrency = runner_->concurrency();
  std::optional<RowLayout> rows = batch_layout.rows;
  if (batch_layout.only_shares_launches) {
    rows.emplace().feeds.resize(signature.feed_count());
    rows->outputs.resize(signature.outputs.size());
    rows->unsplittable.resize(signature.outputs.size());
  }
  if (rows) {
    auto batcher =
        make_batcher(std::move(runner_), signature, *rows, batch_layout.padding, copier, options);
    batcher_ = batcher.get();
    runner_ = std::move(batcher);
  } else if (!batch_layout.padding.empty()) {
    runner_ = std::make_unique<Padder>(std::move(runner_), batch_layout.padding, copier);
  }
  async_queue_ = std::make_shared<AsyncQueue>(*runner_, std::min(concurrency, options.max_queue));
}

bool RunnerStack::reads_at_once(const Request& request) const {
  return batcher_ && batcher_->reads_at_once(request);
}

void RunnerStack::submit(std::unique_ptr<Job> job, bool owns_inputs,
                         DeferredCallbacks& callbacks) const {
  if (batcher_ != nullptr) batcher_->try_to_submit(job, owns_inputs, callbacks);
  if (job) async_queue_->submit(std::move(job), callbacks);
}

void RunnerStack::list_pools(std::vector<std::shared_ptr<WorkerPool>>& pools) const {
  pools.push_back(async_queue_);
  if (batcher_ != nullptr) pools.push_back(batcher_->pool());
}

}  // namespace ortlane
