#include "api/engine.h"

#include <algorithm>

#include "core/errors.h"
#include "core/text.h"

namespace ortlane {

std::shared_ptr<Engine> Engine::create(Circuit circuit, std::shared_ptr<Budget> budget,
                                       Report facts, const Options& options) {
  return {new Engine(std::move(circuit), std::move(budget), std::move(facts), options),
          [](Engine* engine) {
            if (!engine->origin_.abandoned()) delete engine;
          }};
}

Engine::Engine(Circuit circuit, std::shared_ptr<Budget> budget, Report facts,
               const Options& options)
    : budget_(std::move(budget)),
      facts_(std::move(facts)),
      assembly_(std::make_unique<Assembly>(std::move(circuit), budget_, options, facts_)),
      state_ports_(assembly_->state_ports()),
      signature_(assembly_->route().signature()),
      listed_outputs_(
          signature_.outputs.begin(),
          signature_.outputs.end() - static_cast<std::ptrdiff_t>(signature_.unlisted_outputs)),
      unlisted_outputs_(signature_.outputs.begin() + std::ssize(listed_outputs_),
                        signature_.outputs.end()),
      rows_(assembly_->arrangement().rows),
      location_(assembly_->circuit().location()),
      when_full_(options.when_full),
      graphs_(options.graphs),
      schedules_(options.max_batch > 0 || !options.pad.empty() || !options.state.empty()),
      gate_(options.max_queue) {}

/// Submitted requests still finish. This thread helps, because it may be the only worker, and looks
/// again from time to time, because the end of one step of a sequence queues the next.
Engine::~Engine() {
  gate_.close();
  const auto all = crews();
  do {
    for (const auto& crew : all) ignore_errors([&] { crew->drain(); });
  } while (!gate_.wait_until_empty(std::chrono::milliseconds(1)));
  for (const auto& crew : all) crew->stop();
  assembly_.reset();
}

void Engine::check_process() const {
  if (origin_.forked()) {
    fail(ErrorCode::unavailable,
         "The model was loaded before this process was forked, and its threads did not come along. "
         "Load it after the fork, or start workers with spawn.");
  }
  if (platform::exiting()) fail(ErrorCode::closed, "The process is exiting.");
}

Outputs Engine::run(const Inputs& inputs, const RunOptions& options) {
  return counted([&] {
    const Request request = check_request(signature_, location_, inputs, options);
    const auto pass = enter(options, request);
    return name_outputs(signature_, request, assembly_->route().runner().run(request));
  });
}

Future Engine::submit(const Inputs& inputs, const RunOptions& options,
                      Submission::Reading reading) {
  Aftermath aftermath;
  return counted([&] {
    auto job = std::make_unique<Submission>(signature_, failures_, options, [&](const auto& kept) {
      return check_request(signature_, location_, inputs, kept);
    });
    job->enter(gate_, when_full_);
    const Route& route = assembly_->route();
    if (!route.reads_at_once(job->request())) job->keep_inputs(assembly_->porter(), reading);
    Future future(job->completion());
    route.submit(std::move(job), aftermath);
    return future;
  });
}

const Signature& Engine::signature_to_warm(const std::map<std::string, Shape>& shapes) const {
  const auto is_state = [&](const auto& entry) {
    return state_ports_->is_state(find_feed(signature_, entry.first));
  };
  if (!state_ports_ || std::ranges::any_of(shapes, is_state)) return signature_;
  return state_ports_->without_state();
}

void Engine::warm_up(const Inputs& inputs, const RunOptions& options) try {
  check_process();
  const RunOptions without_buffers{.outputs = options.outputs, .stream = options.stream};
  const auto is_state = [&](const Input& input) {
    return state_ports_->is_state(find_feed(signature_, input.name()));
  };
  const auto pass = gate_.enter_past_queue();
  if (state_ports_ && std::ranges::none_of(inputs, is_state)) {
    return assembly_->sequencer()->warm_up(state_ports_->check_step(inputs, without_buffers));
  }
  assembly_->route().runner().warm_up(
      check_request(signature_, location_, inputs, without_buffers));
} catch (const std::exception&) {
  rethrow_as_error();
}

Tensor Engine::allocate_input(DType dtype, Shape shape) {
  check_process();
  const auto pass = gate_.enter_past_queue();
  return assembly_->porter().staging(dtype, std::move(shape));
}

std::function<bool()> Engine::mark(StreamHandle stream) const {
  if (location_.on_host()) return [] { return true; };
  const auto event = std::make_shared<Event>(budget_->device());
  event->record(stream);
  return [budget = budget_, event] { return event->done(); };
}

Engine::Ingredients Engine::ingredients() {
  check_process();
  const auto pass = gate_.enter_past_queue();
  return {assembly_->circuit(), facts_, graphs_, schedules_};
}

Stats Engine::stats_locked() const {
  Stats stats = facts_.stats;
  if (assembly_) assembly_->count(stats);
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
  if (assembly_) assembly_->describe(report);
  report.stats = stats_locked();
  return report;
}

void Engine::trim(TrimOptions options) {
  check_process();
  const auto pass = gate_.enter_past_queue();
  assembly_->trim(options);
}

std::vector<std::shared_ptr<Crew>> Engine::crews() const {
  const std::lock_guard lock(mutex_);
  return assembly_ ? assembly_->crews() : std::vector<std::shared_ptr<Crew>>();
}

void Engine::close() {
  if (origin_.abandoned()) return;
  gate_.close();
  for (const auto& crew : crews()) crew->stop();
  gate_.wait_until_empty();
  // Again, for any that a running request has made since.
  for (const auto& crew : crews()) crew->stop();
  const std::lock_guard lock(mutex_);
  if (!assembly_) return;
  assembly_->count(facts_.stats);
  assembly_->describe(facts_);
  facts_.stats.plans = 0;
  facts_.stats.sequences = 0;
  facts_.plans.clear();
  assembly_.reset();
}

}  // namespace ortlane
