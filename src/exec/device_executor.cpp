#include <algorithm>

#include "core/storage.h"
#include "core/text.h"
#include "device/results.h"
#include "exec/eager.h"
#include "exec/executor.h"
#include "exec/flight.h"
#include "exec/planner.h"
#include "platform/process.h"

namespace ortlane {
namespace {

// As many as the GPU has hardware queues by default. Each is made when callers first need it.
constexpr int kDefaultLanes = 8;

int lanes_for(const Options& options) { return options.lanes > 0 ? options.lanes : kDefaultLanes; }

/// Two for each lane, so that one can transfer while the other computes. Eager runs are bound by
/// the CPU, so by default there is also room for one on each core.
std::size_t requests_in_flight(const Options& options) {
  const int for_lanes = 2 * lanes_for(options);
  return options.lanes > 0 ? for_lanes : std::max(for_lanes, std::min(platform::core_count(), 64));
}

/// Sends each request through its plan's graph if it has one, and eagerly if not.
class DeviceExecutor final : public Runner {
 public:
  DeviceExecutor(std::unique_ptr<Stage> stage, std::shared_ptr<Budget> budget,
                 const Options& options)
      : stage_(std::move(stage)),
        resources_(std::move(budget)),
        planner_(*stage_, resources_, options.graphs, lanes_for(options)),
        turnstile_(requests_in_flight(options)) {}

  const Signature& signature() const override { return stage_->signature(); }
  std::size_t concurrency() const override { return turnstile_.capacity(); }

  std::vector<Value> run(const Request& request) override {
    auto values = in_turn(request, [&] { return replay_or_run(request); });
    count_bytes(request, values);
    return values;
  }

  void warm_up(const Request& request) override {
    in_turn(request, [&] {
      const std::string key = planner_.key_for(request);
      if (key.empty() || !planner_.warm_up(key, request)) run_eagerly(*stage_, resources_, request);
    });
  }

  Tensor allocate_input(DType dtype, Shape shape) override {
    if (dtype == DType::string) return Tensor::empty(dtype, std::move(shape));
    return pinned_tensor(*resources_.staging, dtype, std::move(shape));
  }

  Tensor snapshot(const Input& input, std::optional<StreamHandle> stream) override {
    const TensorView& tensor = input.tensor();
    if (tensor.location().on_host()) return Tensor::copy_of(tensor);
    Device& device = resources_.device;
    const OnDevice current(device);
    refuse_capturing(stream);
    StreamHandle on = stream.value_or(nullptr);
    Tensor copy = DeviceResult::make(*resources_.buffers, tensor.dtype(), tensor.shape());
    if (Storage* storage = storage_of(input)) storage->use_on(on);
    if (tensor.size_bytes() > 0) {
      device.copy(Copy::on_device, copy.data(), tensor.data(), tensor.size_bytes(), on);
    }
    copy.storage()->written_on(on);
    if (!stream) device.finish_stream(on);
    return copy;
  }

  void count(Stats& stats) const override {
    stats.graph_replays += replays_.get();
    stats.eager_runs += eager_runs_.get();
    stats.bytes_uploaded += uploaded_.get();
    stats.bytes_downloaded += downloaded_.get();
    planner_.count(stats);
  }

  void describe(Report& report) const override { planner_.describe(report); }

  void trim(TrimOptions options) override {
    planner_.trim(options);
    resources_.trim();
  }

 private:
  void refuse_capturing(std::optional<StreamHandle> stream) const {
    if (!stream || !resources_.device.is_capturing(*stream)) return;
    fail(ErrorCode::unsupported,
         "The given stream is being captured, and a run cannot be part of the caller's graph. Call "
         "it outside the capture: ortlane replays graphs of its own.");
  }

  template <class Attempt>
  std::invoke_result_t<Attempt> in_turn(const Request& request, const Attempt& attempt) {
    Device& device = resources_.device;
    const OnDevice current(device);
    const std::size_t limit = resources_.budget->limit();
    try {
      refuse_capturing(request.stream);
      return run_within_budget(*this, turnstile_, limit > 0 ? limit : device.total_bytes(),
                               request.patience, attempt);
    } catch (const Error& failure) {
      if (failure.ort_status() != 0) device.check_health();
      throw;
    }
  }

  std::vector<Value> replay_or_run(const Request& request) {
    const std::string key = planner_.key_for(request);
    if (const Seat seat = key.empty() ? Seat() : planner_.seat(key, request); seat.replay()) {
      auto values = run_replay(*seat.replay(), resources_, signature(), request);
      seat.replay()->requests.add();
      replays_.add();
      return values;
    }
    const auto start = Clock::now();
    auto values = run_eagerly(*stage_, resources_, request);
    if (!key.empty()) planner_.note_eager_run(key, Clock::now() - start);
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
        uploaded_.add(crossing(feed->tensor()));
      }
    }
    for (const Value& value : values) {
      if (value.kind() == Value::Kind::tensor) downloaded_.add(crossing(value.tensor().view()));
    }
  }

  std::unique_ptr<Stage> stage_;
  Resources resources_;
  Planner planner_;
  Turnstile turnstile_;
  Counter replays_;
  Counter eager_runs_;
  Counter uploaded_;
  Counter downloaded_;
};

}  // namespace

std::unique_ptr<Runner> device_executor(std::unique_ptr<Stage> stage,
                                        std::shared_ptr<Budget> budget, const Options& options) {
  return std::make_unique<DeviceExecutor>(std::move(stage), std::move(budget), options);
}

}  // namespace ortlane
