#include "api/model_impl.h"

#include <algorithm>
#include <thread>

#include "batching/proof/find_layout.h"
#include "core/errors.h"
#include "core/text.h"

namespace ortlane {
namespace {

void check_inputs_may_be_copied(const StageGraph& stage_graph) {
  const auto writes = [](const auto& part) { return part->capture_rules().writes_to_feeds; };
  if (std::ranges::none_of(stage_graph.parts, writes)) return;
  fail(ErrorCode::unsupported,
       "This model's PagedAttention writes to its cache inputs, and submit would give it copies "
       "of them. Call run.");
}

}  // namespace

std::shared_ptr<ModelImpl> ModelImpl::create(std::vector<ReplicaSpec> loaded,
                                             const Options& options) {
  return {new ModelImpl(std::move(loaded), options), [](ModelImpl* impl) {
            if (!impl->origin_.abandoned()) delete impl;
          }};
}

ModelImpl::ModelImpl(std::vector<ReplicaSpec> loaded, const Options& options)
    : replicas_(std::move(loaded), options),
      fork_join_(std::make_shared<ForkJoinPool>(replicas_.size())),
      static_report_(replicas_.static_report(options)),
      signature_(replicas_.first().runners().frames.for_callers(
          replicas_.first().runners().stack->signature())),
      listed_outputs_(
          signature_.outputs.begin(),
          signature_.outputs.end() - static_cast<std::ptrdiff_t>(signature_.unlisted_outputs)),
      unlisted_outputs_(signature_.outputs.begin() + std::ssize(listed_outputs_),
                        signature_.outputs.end()),
      rows_(replicas_.first().runners().batch_layout.rows),
      when_full_(options.when_full),
      graphs_(options.graphs),
      schedules_(options.max_batch > 0 || !options.pad.empty() || !options.state.empty()),
      admission_(options.max_queue) {
  if (options.idle_release.count() == 0) return;
  idle_timer_ = std::make_shared<IdleTimer>(admission_, options.idle_release,
                                            [this] { release_idle_memory(); });
  idle_timer_->start();
}

/// Submitted requests still finish. This thread helps, because it may be the only worker, and looks
/// again from time to time, because the end of one step of a sequence queues the next.
ModelImpl::~ModelImpl() {
  admission_.close();
  const auto all = pools();
  do {
    for (const auto& pool : all) ignore_errors([&] { pool->drain(); });
  } while (!admission_.wait_until_empty(std::chrono::milliseconds(1)));
  for (const auto& pool : all) pool->stop();
  replicas_.close();
}

void ModelImpl::check_process() const {
  if (origin_.forked()) {
    fail(ErrorCode::unavailable,
         "The model was loaded before this process was forked, and its threads did not come along. "
         "Load it after the fork, or start workers with spawn.");
  }
  if (platform::exiting()) fail(ErrorCode::closed, "The process is exiting.");
}

Outputs ModelImpl::run(const Inputs& inputs, const RunOptions& options, ForcedLane* forced_lane) {
  return counted([&] {
    const auto affinity = replicas_.device_affinity(inputs, options);
    Request request = check_request(signature_, affinity.value_or(location()), inputs, options);
    request.forced_lane = forced_lane;
    const Admitted admitted(*this, options, request);
    Replica& replica = replicas_.least_loaded(affinity);
    const auto in_flight = replicas_.in_flight(replica);
    Inputs resized;
    replica.runners().frames.resize(request, resized, replica.runners().copier, replica.runner());
    return name_outputs(signature_, request, replica.runner().run(request));
  });
}

Future ModelImpl::submit(const Inputs& inputs, const RunOptions& options,
                         Submission::Reading reading) {
  DeferredCallbacks callbacks;
  return counted([&] {
    const auto affinity = replicas_.device_affinity(inputs, options);
    auto job = std::make_unique<Submission>(signature_, failures_, options, [&](const auto& kept) {
      return check_request(signature_, affinity.value_or(location()), inputs, kept);
    });
    job->enter(admission_, when_full_);
    Replica& replica = replicas_.least_loaded(affinity);
    job->carry(replicas_.in_flight(replica));
    const Replica::Runners& runners = replica.runners();
    check_inputs_may_be_copied(runners.stage_graph);
    job->resize_frames(runners.frames, runners.copier, replica.runner());
    const bool keeps_inputs = !runners.stack->reads_at_once(job->request());
    if (keeps_inputs) job->keep_inputs(runners.copier, reading);
    if (runners.verifier) job->offer_to(*runners.verifier);
    const auto future_state = job->future_state();
    runners.stack->submit(std::move(job), keeps_inputs, callbacks);
    future_state->withdraw_on(options.stop);
    return future_state->future();
  });
}

std::optional<int> ModelImpl::slot_feed_axis(std::size_t feed) const {
  if (rows_) return rows_->feeds[feed];
  const auto& declared = signature_.feed(feed).shape;
  const bool is_open = !declared || declared->empty() || declared->front().size < 0;
  return is_open ? std::optional(0) : std::nullopt;
}

const std::vector<std::optional<int>>& ModelImpl::slot_output_axes() {
  if (rows_) return rows_->outputs;
  check_process();
  std::call_once(found_slot_output_axes_, [&] {
    const auto ticket = admission_.enter_past_queue();
    std::vector<std::optional<int>> feeds(signature_.feed_count());
    for (std::size_t feed = 0; feed < signature_.inputs.size(); ++feed) {
      feeds[feed] = slot_feed_axis(feed);
    }
    slot_output_axes_ = find_output_axes(replicas_.first().runners().stage_graph, feeds);
  });
  return slot_output_axes_;
}

const Signature& ModelImpl::signature_to_warm(const std::map<std::string, Shape>& shapes) const {
  const auto& ports = replicas_.first().state_ports;
  const auto is_state = [&](const auto& entry) {
    return ports->is_state(find_feed(signature_, entry.first));
  };
  if (!ports || std::ranges::any_of(shapes, is_state)) return signature_;
  return ports->without_state();
}

void ModelImpl::warm_up(const Inputs& inputs, const RunOptions& options) try {
  check_process();
  const RunOptions without_buffers{.outputs = options.outputs, .stream = options.stream};
  const auto affinity = replicas_.device_affinity(inputs, without_buffers);
  const auto ticket = admission_.enter_past_queue();
  for (const Replica& replica : replicas_) {
    if (!affinity || replica.location == *affinity) replica.warm_up(inputs, without_buffers);
  }
} catch (const std::exception&) {
  rethrow_as_error();
}

Tensor ModelImpl::allocate_input(DType dtype, Shape shape) {
  check_process();
  const auto ticket = admission_.enter_past_queue();
  // Every GPU can read memory that one has pinned.
  return replicas_.first().runners().copier.staging(dtype, std::move(shape));
}

std::function<bool()> ModelImpl::mark(StreamHandle stream) const {
  const std::lock_guard lock(mutex_);
  return replicas_.mark(stream);
}

std::vector<ModelImpl::PipelineMember> ModelImpl::pipeline_members() {
  check_process();
  const auto ticket = admission_.enter_past_queue();
  std::vector<PipelineMember> all;
  for (const Replica& replica : replicas_) {
    all.push_back({replica.runners().stage_graph, replica.static_report, graphs_, schedules_,
                   replica.runners().reference});
  }
  return all;
}

bool ModelImpl::swap_replicas(ModelImpl& other) {
  if (other.idle_timer_) other.idle_timer_->stop();  // It would trim runners that become ours.
  bool taken = false;
  const auto exchange = [&] {
    Stats so_far = static_report_.stats;
    replicas_.count(so_far);
    if (so_far.sequences > 0) return;
    so_far.plans = 0;
    replicas_.swap_runners(other.replicas_);
    static_report_ = other.static_report_;
    static_report_.stats = std::move(so_far);
    taken = true;
  };
  // No caller is held back for it. A worker may still be leaving a request that has its answer.
  for (int tries = 0; tries < 1000; ++tries) {
    if (const std::lock_guard lock(mutex_); admission_.if_empty(exchange)) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return taken;
}

void ModelImpl::set_tuning(const TuningReport& tuning) {
  const std::lock_guard lock(mutex_);
  static_report_.tuning = tuning;
}

void ModelImpl::add_notice(std::string notice) {
  const std::lock_guard lock(mutex_);
  static_report_.notices.push_back(std::move(notice));
}

Stats ModelImpl::stats_locked() const {
  Stats stats = static_report_.stats;
  replicas_.count(stats);
  stats.requests = requests_.get();
  stats.failed_requests = failures_.get();
  stats.waiting_requests = admission_.request_counts().waiting;
  stats.running_requests = admission_.request_counts().running;
  stats.batches = stats.graph_replays + stats.eager_runs;
  replicas_.count_memory(stats);
  return stats;
}

Stats ModelImpl::stats() const {
  if (origin_.forked()) check_process();
  const std::lock_guard lock(mutex_);
  return stats_locked();
}

Report ModelImpl::report() const {
  if (origin_.forked()) check_process();
  const std::lock_guard lock(mutex_);
  Report report = static_report_;
  replicas_.describe(report);
  replicas_.list(report);
  report.stats = stats_locked();
  return report;
}

void ModelImpl::trim(TrimOptions options) {
  check_process();
  const auto ticket = admission_.enter_past_queue();
  for (const Replica& replica : replicas_) replica.trim(options);
}

void ModelImpl::release_idle_memory() {
  const std::lock_guard lock(mutex_);
  for (const Replica& replica : replicas_) {
    // A plan that only a warm-up can make would never come back.
    const Device* device = replica.runners().stage_graph.device();
    const bool only_warms =
        graphs_ == Graphs::warmed ||
        (graphs_ == Graphs::automatic && device != nullptr && !device->isolates_captures());
    replica.trim({.plans = !only_warms});
  }
}

std::vector<std::shared_ptr<WorkerPool>> ModelImpl::pools() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<WorkerPool>> pools;
  for (const Replica& replica : replicas_) replica.list_pools(pools);
  pools.push_back(fork_join_);
  if (idle_timer_) pools.push_back(idle_timer_);
  return pools;
}

void ModelImpl::close() {
  if (origin_.abandoned()) return;
  admission_.close();
  for (const auto& pool : pools()) pool->stop();
  admission_.wait_until_empty();
  // Again, for any that a running request has made since.
  for (const auto& pool : pools()) pool->stop();
  const std::lock_guard lock(mutex_);
  replicas_.count(static_report_.stats);
  replicas_.describe(static_report_);
  static_report_.stats.plans = 0;
  static_report_.stats.sequences = 0;
  static_report_.plans.clear();
  replicas_.close();
}

}  // namespace ortlane
