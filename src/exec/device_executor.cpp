#include <algorithm>

#include "exec/eager.h"
#include "exec/executor.h"
#include "exec/flight.h"
#include "exec/planner.h"
#include "exec/witness.h"
#include "observe/stopwatch.h"
#include "platform/lifetime.h"
#include "platform/process.h"

namespace ortlane {
namespace {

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
  DeviceExecutor(std::shared_ptr<Stage> stage, std::shared_ptr<Resources> resources,
                 const Options& options)
      : stage_(std::move(stage)),
        resources_(std::move(resources)),
        telemetry_(options),
        timer_(resources_->device, telemetry_),
        planner_(*stage_, *resources_, telemetry_, options),
        semaphore_(requests_in_flight(options)) {}

  const Signature& signature() const override { return stage_->signature(); }
  std::size_t concurrency() const override { return semaphore_.capacity(); }

  std::vector<Value> run(const Request& request) override {
    if (request.planning == Planning::trial) {
      return in_turn(request, [&] { return run_eagerly(*stage_, *resources_, request); });
    }
    auto since = request.wait_limit.since;
    auto values = in_turn(request, [&] {
      telemetry_.note_wait(std::exchange(since, std::nullopt), Clock::now());
      return replay_or_run(request);
    });
    count_bytes(request, values);
    return values;
  }

  void warm_up(const Request& request) override {
    in_turn(request, [&] {
      const std::string key = planner_.key_for(request);
      if (key.empty() || !planner_.warm_up(key, request))
        run_eagerly(*stage_, *resources_, request);
    });
  }

  void count(Stats& stats) const override {
    stats.graph_replays += replays_.get();
    stats.eager_runs += eager_runs_.get();
    planner_.count(stats);
    telemetry_.histograms().count(stats);
  }

  void describe(Report& report) const override { planner_.describe(report); }

  void trim(TrimOptions options) override {
    planner_.trim(options);
    stage_->trim(options);
    resources_->trim();
  }

 private:
  template <class Attempt>
  std::invoke_result_t<Attempt> in_turn(const Request& request, const Attempt& attempt) {
    Device& device = resources_->device;
    const DeviceGuard current(device);
    const std::size_t limit = resources_->budget->limit();
    try {
      refuse_capturing(device, request.stream);
      return run_within_budget(*this, semaphore_, limit > 0 ? limit : device.total_bytes(),
                               request.wait_limit, attempt);
    } catch (const Error& failure) {
      if (failure.ort_status() != 0) device.check_health();
      throw;
    }
  }

  std::vector<Value> replay_or_run(const Request& request) {
    const bool sampled = telemetry_.takes_sample();
    const std::string key = planner_.key_for(request);
    if (const Seat seat = key.empty() ? Seat() : planner_.seat(key, request); seat.replay()) {
      const Span span(telemetry_, "replay", request);
      auto event_timer = sampled ? timer_.lend() : DeviceTimer::Lease(nullptr, {});
      auto values =
          run_replay(*seat.replay(), *resources_, signature(), request, event_timer.get());
      if (sampled) {
        timer_.take_back(std::move(event_timer), request);
        telemetry_.note_memory(resources_->budget->total());
      }
      seat.replay()->requests.add();
      replays_.add();
      if (request.witness != nullptr) request.witness->plans.push_back({&planner_, key});
      return values;
    }
    const Span span(telemetry_, "eager run", request);
    const auto start = Clock::now();
    auto values = run_eagerly(*stage_, *resources_, request);
    const auto took = Clock::now() - start;
    if (!key.empty()) planner_.note_eager_run(key, took);
    if (sampled) {
      telemetry_.histograms().add(Quantity::compute, took);
      telemetry_.note_memory(resources_->budget->total());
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
        resources_->uploaded.add(crossing(feed->tensor()));
      }
    }
    for (const Value& value : values) {
      if (value.kind() == Value::Kind::tensor)
        resources_->downloaded.add(crossing(value.tensor().view()));
    }
  }

  std::shared_ptr<Stage> stage_;
  std::shared_ptr<Resources> resources_;
  Telemetry telemetry_;
  DeviceTimer timer_;
  Planner planner_;
  FairSemaphore semaphore_;
  Counter replays_;
  Counter eager_runs_;
};

}  // namespace

std::unique_ptr<Runner> device_executor(std::shared_ptr<Stage> stage,
                                        std::shared_ptr<Resources> resources,
                                        const Options& options) {
  return std::make_unique<DeviceExecutor>(std::move(stage), std::move(resources), options);
}

}  // namespace ortlane
