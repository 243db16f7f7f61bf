#include <algorithm>
#include <array>
#include <list>

#include "core/storage.h"
#include "device/buffer_pool.h"
#include "exec/executor.h"
#include "exec/graph_launch.h"
#include "exec/growing_tensor.h"
#include "exec/plan_manager.h"
#include "exec/range_launch.h"
#include "observe/event_timer.h"
#include "platform/lifetime.h"
#include "platform/process.h"

namespace ortlane {
namespace {

// From this size, downloading straight to the caller's buffer saves more than a binding costs.
constexpr std::size_t kDirectDownloadBytes = std::size_t{1} << 20U;

/// The request without its buffers, which are filled once their shapes have been checked. Those
/// that an operator updates in place stay bound.
Request without_buffers(Request request, const CaptureRules& rules) {
  for (Fetch& fetch : request.fetches) {
    if (fetch.into == nullptr || (fetch.on_device && rules.updates_in_place(request, fetch)))
      continue;
    fetch.on_device |=
        fetch.into->dtype() != DType::string && fetch.into->size_bytes() >= kDirectDownloadBytes;
    fetch.into = nullptr;
  }
  return request;
}

/// The result of a sequence's step may stay in scratch memory, since the next step replaces it.
bool may_stay_in_place(const Tensor& made, const Request& request) {
  return request.planning == Planning::never && !made.location().on_host() &&
         std::ranges::none_of(request.feeds, [&](const Input* feed) {
           return is_on_device(feed) && overlap(feed->tensor(), made.view());
         });
}

void deliver(const Tensor& made, const Tensor& to, const Stream& stream) {
  if (made.data() == to.data()) return;
  if (made.location().on_host() && to.location().on_host()) return copy_elements(made.view(), to);
  stream.copy(copy_between(made.location(), to.location()), to.data(), made.data(),
              made.size_bytes());
  to.storage()->written_on(stream.handle());
}

/// Runs a request without a graph, and waits for it. The session reads the caller's memory
/// directly: staging it first was measured to gain nothing without a graph.
std::vector<Value> run_eagerly(Stage& stage, DeviceContext& context, const Request& given) {
  Inputs copies;
  const Request request = without_room(given, copies);
  const auto workspace = context.borrow_workspace();
  if (request.brings_device_memory()) {
    // The session that will run may use a stream of ONNX Runtime's, which we cannot make wait.
    workspace->event.record(gather_on_callers_stream(request));
    workspace->event.synchronize();
  }
  MemoryScope scope(workspace->scratch);
  if (std::ranges::none_of(request.fetches,
                           [](const Fetch& fetch) { return fetch.into || fetch.on_device; })) {
    return scope.run([&] { return stage.run(request); });
  }

  const auto made =
      scope.run([&] { return stage.run(without_buffers(request, stage.capture_rules())); });
  check_destinations(stage.signature(), request, made);
  // Device results leave the workspace, so that holding one does not hold its scratch.
  std::vector<Value> values = made;
  std::vector<std::size_t> moving;
  for (std::size_t index = 0; index < made.size(); ++index) {
    const Fetch& fetch = request.fetches[index];
    if (made[index].kind() != Value::Kind::tensor || !(fetch.into || fetch.on_device)) continue;
    const Tensor& tensor = made[index].tensor();
    if (fetch.into == nullptr && may_stay_in_place(tensor, request)) continue;
    values[index] = fetch.into != nullptr
                        ? *fetch.into
                        : DeviceResult::make(*context.buffers, tensor.dtype(), tensor.shape());
    moving.push_back(index);
  }
  if (moving.empty()) return values;
  try {
    for (const auto index : moving) {
      deliver(made[index].tensor(), values[index].tensor(), workspace->stream);
      if (request.stream) values[index].tensor().use_on(*request.stream);
    }
    workspace->stream.synchronize();
  } catch (...) {
    ignore_errors([&] { workspace->stream.synchronize(); });
    throw;
  }
  return values;
}

/// Two for each lane, so that one can transfer while the other computes. Eager runs are bound by
/// the CPU, so by default there is also room for one on each core.
std::size_t requests_in_flight(const Options& options) {
  const std::size_t for_lanes = 2 * lanes_for(options);
  return options.lanes > 0 ? for_lanes
                           : std::max<std::size_t>(for_lanes, std::min(platform::core_count(), 64));
}

/// Sends each request through its plan's graph if it has one, and eagerly if not.
class DeviceExecutor final : public Runner {
 public:
  DeviceExecutor(std::shared_ptr<Stage> stage, std::shared_ptr<DeviceContext> context,
                 const Options& options)
      : stage_(std::move(stage)),
        context_(std::move(context)),
        telemetry_(options),
        timer_(context_->device, telemetry_),
        plan_manager_(*stage_, *context_, telemetry_, options),
        semaphore_(requests_in_flight(options)) {}

  const Signature& signature() const override { return stage_->signature(); }
  std::size_t concurrency() const override { return semaphore_.capacity(); }

  std::vector<Value> run(const Request& request) override {
    if (request.planning == Planning::trial) {
      return with_permit(request, [&] { return run_eagerly(*stage_, *context_, request); });
    }
    auto since = request.wait_limit.since;
    auto values = with_permit(request, [&] {
      request.wait_limit.note_start();
      telemetry_.note_wait(std::exchange(since, std::nullopt), Clock::now());
      return with_flags_on_host(request,
                                [&](const Request& own) { return replay_or_run(own, false); });
    });
    count_bytes(request, values);
    return values;
  }

  bool serves_ranges() const override { return plan_manager_.serves_ranges(); }
  std::string sharing_key(const Request& request) override {
    return plan_manager_.sharing_key(request);
  }

  std::vector<Outcome> run_together(Requests requests, const WaitLimit& limit) override {
    std::vector<Outcome> outcomes(requests.size());
    PlanManager::Route route;
    if (const FairSemaphore::Permit permit(semaphore_, 1, limit); requests.size() > 1) {
      // If that fails, running them apart shows which are at fault.
      ignore_errors([&] { route = try_to_replay(requests, outcomes); });
    }
    const auto start = Clock::now();
    for (std::size_t at = 0; at < requests.size(); ++at) {
      if (route.lease.graph() == nullptr) outcomes[at] = run_apart(*requests[at]);
      if (!outcomes[at].failure) count_bytes(*requests[at], outcomes[at].values);
    }
    plan_manager_.note_success(route, Clock::now() - start);
    return outcomes;
  }

  void warm_up(const Request& request) override {
    with_permit(request, [&] {
      with_flags_on_host(request, [&](const Request& own) {
        if (!plan_manager_.warm_up(own)) run_eagerly(*stage_, *context_, own);
      });
    });
  }

  void count(Stats& stats) const override {
    stats.graph_replays += replays_.get();
    stats.eager_runs += eager_runs_.get();
    plan_manager_.count(stats);
    telemetry_.histograms().count(stats);
  }

  void describe(Report& report) const override { plan_manager_.describe(report); }

  void trim(TrimOptions options) override {
    plan_manager_.trim(options);
    stage_->trim(options);
    context_->trim();
  }

 private:
  template <class Attempt>
  std::invoke_result_t<Attempt> with_permit(const Request& request, const Attempt& attempt) {
    Device& device = context_->device;
    const DeviceGuard current(device);
    const std::size_t limit = context_->budget->limit();
    try {
      refuse_capturing(device, request.stream);
      return run_within_budget(*this, semaphore_, limit > 0 ? limit : device.total_bytes(),
                               request.wait_limit, attempt);
    } catch (const Error& failure) {
      if (failure.ort_status() != 0) device.check_health();
      throw;
    }
  }

  /// Calls `work` with the request, after downloading each single value that decides a branch. A
  /// plan's key holds those, and callers that bind all their inputs give them on the device.
  template <class Work>
  std::invoke_result_t<Work, const Request&> with_flags_on_host(const Request& request,
                                                                const Work& work) const {
    const auto is_flag_on_device = [&](std::size_t feed) {
      return is_on_device(request.feeds[feed]) && request.feeds[feed]->tensor().size() == 1;
    };
    const std::vector<std::size_t>& branch_feeds = stage_->capture_rules().branch_feeds;
    if (std::ranges::none_of(branch_feeds, is_flag_on_device)) return work(request);
    Request own = request;
    std::list<Input> flags;
    const TensorCopier copier(context_);
    TensorCopier::CopyBatch copies(copier, request);
    for (const std::size_t feed : branch_feeds) {
      if (!is_flag_on_device(feed)) continue;
      const Input& given = *request.feeds[feed];
      own.feeds[feed] = &flags.emplace_back(given.name(), copies.copy_of(given.tensor(), false));
    }
    copies.finish();
    return work(own);
  }

  /// Returns a route without a lease if no plan serves them together.
  PlanManager::Route try_to_replay(Requests requests, std::vector<Outcome>& outcomes) {
    const DeviceGuard current(context_->device);
    PlanManager::Route route = plan_manager_.route_together(requests);
    if (route.lease.graph() == nullptr) return route;
    auto values = replay(route, requests, [&](EventTimer* timer) {
      return launch_range(*route.lease.graph(), *context_, requests, timer);
    });
    for (std::size_t at = 0; at < values.size(); ++at)
      outcomes[at] = {.values = std::move(values[at]), .shared_a_launch = true};
    return route;
  }

  Outcome run_apart(const Request& request) try {
    const Request started{
        .feeds = {}, .fetches = {}, .wait_limit = request.wait_limit.once_started()};
    return {with_permit(started, [&] { return replay_or_run(request, true); })};
  } catch (const std::exception&) {
    return {.failure = std::current_exception()};
  }

  template <class Launch>
  std::invoke_result_t<Launch, EventTimer*> replay(const PlanManager::Route& route,
                                                   Requests requests, const Launch& launch) {
    const bool sampled = telemetry_.takes_sample();
    const CapturedGraph& graph = *route.lease.graph();
    const Span span(telemetry_, "replay", *requests.front());
    auto event_timer = sampled ? timer_.lend() : DeviceTimer::Lease(nullptr, {});
    auto values = launch(event_timer.get());
    if (sampled) {
      timer_.take_back(std::move(event_timer), *requests.front());
      telemetry_.note_memory(context_->budget->total());
    }
    graph.requests.add();
    replays_.add();
    for (const Request* request : requests) {
      PlansUsed* used = request->plans_used;
      if (used == nullptr) continue;
      used->retire.emplace_back([this, key = route.key](const std::string& reason) {
        plan_manager_.retire(key, reason);
      });
      used->tolerance = std::max(used->tolerance, graph.tolerance);
      used->shared_a_batch |= requests.size() > 1;
    }
    return values;
  }

  std::vector<Value> replay_or_run(const Request& request, bool is_unstacked) {
    const PlanManager::Route route = plan_manager_.route(request, is_unstacked);
    if (route.lease.graph() != nullptr) {
      const auto start = route.family.empty() ? Clock::time_point() : Clock::now();
      auto values = replay(route, std::array{&request}, [&](EventTimer* timer) {
        return launch_graph(*route.lease.graph(), *context_, signature(), request, timer);
      });
      if (!route.family.empty()) plan_manager_.note_success(route, Clock::now() - start);
      return values;
    }
    const bool sampled = telemetry_.takes_sample();
    const Span span(telemetry_, "eager run", request);
    const auto start = Clock::now();
    auto values = run_eagerly(*stage_, *context_, request);
    const auto took = Clock::now() - start;
    plan_manager_.note_success(route, took);
    if (sampled) {
      telemetry_.histograms().add(Quantity::compute, took);
      telemetry_.note_memory(context_->budget->total());
    }
    if (eager_runs_.get() == 0) platform::watch_exit();  // Kernels make statics at their first run.
    eager_runs_.add();
    return values;
  }

  void count_bytes(const Request& request, const std::vector<Value>& values) {
    const auto crossing = [](const TensorView& tensor) {
      return tensor.location().on_host() && tensor.dtype() != DType::string ? tensor.size_bytes()
                                                                            : 0;
    };
    for (std::size_t index = 0; index < request.feeds.size(); ++index) {
      const Input* feed = request.feeds[index];
      if (feed != nullptr && feed->kind() == Value::Kind::tensor &&
          stage_->capture_rules().feeds[index] == FeedRole::device) {
        context_->uploaded.add(crossing(feed->tensor()));
      }
    }
    for (const Value& value : values) {
      if (value.kind() == Value::Kind::tensor)
        context_->downloaded.add(crossing(value.tensor().view()));
    }
  }

  std::shared_ptr<Stage> stage_;
  std::shared_ptr<DeviceContext> context_;
  Telemetry telemetry_;
  DeviceTimer timer_;
  PlanManager plan_manager_;
  FairSemaphore semaphore_;
  Counter replays_;
  Counter eager_runs_;
};

}  // namespace

std::unique_ptr<Runner> device_executor(std::shared_ptr<Stage> stage,
                                        std::shared_ptr<DeviceContext> context,
                                        const Options& options) {
  return std::make_unique<DeviceExecutor>(std::move(stage), std::move(context), options);
}

}  // namespace ortlane
