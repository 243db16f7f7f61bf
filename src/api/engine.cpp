#include "api/engine.h"

#include <algorithm>

#include "core/errors.h"
#include "core/text.h"

namespace ortlane {
namespace {

Value deep_copy(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::tensor: return Tensor::copy_of(value.tensor().view());
    case Value::Kind::map:
      return Value::map(Tensor::copy_of(value.map_keys().view()),
                        Tensor::copy_of(value.map_values().view()));
    case Value::Kind::sequence: {
      std::vector<Value> items;
      for (const auto& item : value.items()) items.push_back(deep_copy(item));
      return Value::sequence(std::move(items));
    }
    case Value::Kind::none: break;
  }
  return {};
}

}  // namespace

class Engine::SubmittedJob final : public Job {
 public:
  SubmittedJob(Engine& engine, Gate::Pass pass, Inputs inputs, RunOptions options,
               std::optional<Clock::time_point> deadline)
      : engine_(engine),
        pass_(std::move(pass)),
        inputs_(std::move(inputs)),
        options_(std::move(options)),
        request_(check_request(engine.signature_, engine.location_, inputs_, options_)) {
    request_.patience = {.deadline = deadline};
  }

  Outputs run() override {
    try {
      return engine_.execute(request_);
    } catch (const std::exception&) {
      engine_.failures_.add();
      rethrow_as_error();
    }
  }

  std::shared_ptr<void> owner() const override { return options_.owner; }

  void abandon() noexcept override { engine_.failures_.add(); }

 private:
  Engine& engine_;
  Gate::Pass pass_;
  Inputs inputs_;
  RunOptions options_;
  Request request_;
};

std::shared_ptr<Engine> Engine::create(std::unique_ptr<Runner> runner,
                                       std::shared_ptr<Budget> budget, Location location,
                                       Report facts, const Options& options) {
  return {new Engine(std::move(runner), std::move(budget), location, std::move(facts), options),
          [](Engine* engine) {
            if (!engine->origin_.abandoned()) delete engine;
          }};
}

Engine::Engine(std::unique_ptr<Runner> runner, std::shared_ptr<Budget> budget, Location location,
               Report facts, const Options& options)
    : signature_(runner->signature()),
      location_(location),
      when_full_(options.when_full),
      budget_(std::move(budget)),
      gate_(options.max_queue),
      runner_(std::move(runner)),
      facts_(std::move(facts)),
      dispatcher_(std::min(runner_->concurrency(), options.max_queue)) {}

Engine::~Engine() {
  dispatcher_.finish();
  // Another thread may be half way through cancelling a request.
  gate_.close();
  gate_.wait_until_empty();
}

void Engine::check_process() const {
  if (origin_.forked()) {
    fail(ErrorCode::unavailable,
         "The model was loaded before this process was forked, and its threads did not come along. "
         "Load it after the fork, or start workers with spawn.");
  }
  if (platform::exiting()) fail(ErrorCode::closed, "The process is exiting.");
}

Outputs Engine::execute(const Request& request) {
  auto values = runner_->run(request);
  std::vector<Output> outputs;
  outputs.reserve(values.size());
  for (std::size_t index = 0; index < values.size(); ++index) {
    outputs.push_back(
        {signature_.outputs[request.fetches[index].port].name, std::move(values[index])});
  }
  return Outputs(std::move(outputs));
}

Outputs Engine::run(const Inputs& inputs, const RunOptions& options) {
  check_process();
  requests_.add();
  try {
    const Request request = check_request(signature_, location_, inputs, options);
    const auto pass = gate_.enter(options.when_full.value_or(when_full_), request.patience);
    return execute(request);
  } catch (const std::exception&) {
    failures_.add();
    rethrow_as_error();
  }
}

Input Engine::snapshot(const Input& input, std::optional<StreamHandle> stream) {
  if (input.kind() == Value::Kind::tensor) return {input.name(), runner_->snapshot(input, stream)};
  return {input.name(), deep_copy(input.value())};
}

Future Engine::submit(const Inputs& inputs, const RunOptions& options, Reading reading) {
  check_process();
  requests_.add();
  try {
    const Patience patience = check_request(signature_, location_, inputs, options).patience;
    auto pass = gate_.enter(options.when_full.value_or(when_full_), patience);
    Inputs kept;
    kept.reserve(inputs.size());
    for (const Input& input : inputs) {
      kept.push_back(reading == Reading::in_place ? input : snapshot(input, options.stream));
    }
    RunOptions later = options;
    later.interrupted = nullptr;  // It belongs to the calling thread.
    return dispatcher_.submit(
        std::make_unique<SubmittedJob>(*this, std::move(pass), std::move(kept), std::move(later),
                                       patience.deadline),
        patience.deadline);
  } catch (const std::exception&) {
    failures_.add();
    rethrow_as_error();
  }
}

void Engine::warm_up(const Inputs& inputs, const RunOptions& options) try {
  check_process();
  const RunOptions without_buffers{.outputs = options.outputs, .stream = options.stream};
  const Request request = check_request(signature_, location_, inputs, without_buffers);
  const auto pass = gate_.enter_past_queue();
  runner_->warm_up(request);
} catch (const std::exception&) {
  rethrow_as_error();
}

Tensor Engine::allocate_input(DType dtype, Shape shape) {
  check_process();
  const auto pass = gate_.enter_past_queue();
  return runner_->allocate_input(dtype, std::move(shape));
}

std::function<bool()> Engine::mark(StreamHandle stream) const {
  if (location_.on_host()) return [] { return true; };
  const auto event = std::make_shared<Event>(budget_->device());
  event->record(stream);
  return [budget = budget_, event] { return event->done(); };
}

Stats Engine::stats_locked() const {
  Stats stats = facts_.stats;
  if (runner_) runner_->count(stats);
  stats.requests = requests_.get();
  stats.failed_requests = failures_.get();
  stats.batches = stats.graph_replays + stats.eager_runs;
  stats.device_bytes = budget_->used();
  stats.peak_device_bytes = budget_->peak();
  stats.pinned_bytes = budget_->held(Space::pinned);
  return stats;
}

Stats Engine::stats() const {
  if (origin_.forked()) check_process();
  const std::lock_guard lock(mutex_);
  return stats_locked();
}

Report Engine::report() const {
  if (origin_.forked()) check_process();
  const std::lock_guard lock(mutex_);
  Report report = facts_;
  if (runner_) runner_->describe(report);
  report.stats = stats_locked();
  return report;
}

void Engine::trim(TrimOptions options) {
  check_process();
  const auto pass = gate_.enter_past_queue();
  runner_->trim(options);
}

void Engine::close() {
  if (origin_.abandoned()) return;
  gate_.close();
  dispatcher_.stop();
  gate_.wait_until_empty();
  const std::lock_guard lock(mutex_);
  if (!runner_) return;
  runner_->count(facts_.stats);
  runner_->describe(facts_);
  facts_.stats.plans = 0;
  facts_.plans.clear();
  runner_.reset();
}

}  // namespace ortlane
