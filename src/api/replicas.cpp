#include "api/replicas.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "core/text.h"
#include "rows/find_layout.h"

namespace ortlane {

Assembly::Assembly(StageGraph stage_graph, std::optional<Reference> reference,
                   const std::shared_ptr<MemoryBudget>& budget, const Options& options,
                   Report& static_report)
    : stage_graph_(std::move(stage_graph)),
      reference_(std::move(reference)),
      contexts_(stage_graph_, budget),
      copier_(contexts_.copier()) {
  Options chosen = options;
  chosen.progress = nullptr;  // It may point into its caller's stack.
  // Some runners are made later, when the working folder may be another.
  if (!options.trace.empty()) chosen.trace = std::filesystem::absolute(options.trace);
  chosen.verify = reference_ ? reference_->share : 0;
  auto runner = contexts_.runner_for(stage_graph_, chosen);
  auto& rows = batch_layout_.rows;
  if (options.max_batch > 0)
    rows = find_row_layout(stage_graph_, *runner, options, static_report.notices);
  if (!options.pad.empty()) {
    batch_layout_.padding =
        Padding(runner->signature(),
                find_padded_dimensions(stage_graph_, options, rows ? &*rows : nullptr,
                                       static_report.notices),
                options.pad_values, copier_);
  }
  runner_stack_ = std::make_unique<RunnerStack>(std::move(runner), stage_graph_.signature(),
                                                batch_layout_, copier_, chosen);
  if (reference_) {
    verifier_ =
        std::make_unique<Verifier>(*reference_, *runner_stack_, contexts_, batch_layout_, chosen);
  }
  if (options.state.empty()) return;
  state_ports_ =
      std::make_shared<StatePorts>(stage_graph_, runner_stack_->signature(), options.state,
                                   rows ? rows : guess_row_layout(stage_graph_, options));
  sequence_manager_ =
      std::make_unique<SequenceManager>(stage_graph_, contexts_, *runner_stack_, batch_layout_,
                                        state_ports_, std::move(chosen), verifier_.get());
}

void Assembly::list_pools(std::vector<std::shared_ptr<WorkerPool>>& pools) const {
  runner_stack_->list_pools(pools);
  if (sequence_manager_) sequence_manager_->list_pools(pools);
}

void Assembly::count(Stats& stats) const {
  runner_stack_->runner().count(stats);
  if (sequence_manager_) sequence_manager_->count(stats);
  if (verifier_) verifier_->count(stats);
  contexts_.count(stats);
}

void Assembly::describe(Report& report) const {
  runner_stack_->runner().describe(report);
  if (verifier_) verifier_->describe(report);
  if (!sequence_manager_) return;
  Report steps;
  steps.batching = report.batching;
  sequence_manager_->describe(steps);
  report.batching = std::move(steps.batching);
  std::ranges::move(steps.plans, std::back_inserter(report.plans));
  // What keeps the model from a graph keeps its steps from one too.
  add_new_fallbacks(std::move(steps.fallbacks), report);
}

void add_new_fallbacks(std::vector<Fallback> fallbacks, Report& report) {
  for (Fallback& fallback : fallbacks) {
    const auto repeats = [&](const Fallback& known) {
      return known.subject == fallback.subject && known.reason == fallback.reason;
    };
    if (std::ranges::none_of(report.fallbacks, repeats))
      report.fallbacks.push_back(std::move(fallback));
  }
}

void Assembly::trim(TrimOptions options) const {
  if (sequence_manager_) sequence_manager_->trim(options);
  if (verifier_) verifier_->trim();
  runner_stack_->runner().trim(options);
}

Replica::Replica(ReplicaSpec loaded, const Options& options)
    : budget(std::move(loaded.budget)),
      static_report(std::move(loaded.static_report)),
      assembly(std::make_unique<Assembly>(std::move(loaded.stage_graph),
                                          std::move(loaded.reference), budget, options,
                                          static_report)),
      state_ports(assembly->state_ports()),
      location(assembly->stage_graph().location()) {}

void Replica::warm_up(const Inputs& inputs, const RunOptions& options) const {
  const RunnerStack& runner_stack = assembly->runner_stack();
  const auto is_state = [&](const Input& input) {
    return state_ports->is_state(find_feed(runner_stack.signature(), input.name()));
  };
  if (state_ports && std::ranges::none_of(inputs, is_state)) {
    return assembly->sequence_manager()->warm_up(state_ports->check_step(inputs, options));
  }
  runner_stack.runner().warm_up(check_request(runner_stack.signature(), location, inputs, options));
}

Replicas::Replicas(std::vector<ReplicaSpec> loaded, const Options& options) {
  for (ReplicaSpec& one : loaded) all_.emplace_back(std::move(one), options);
}

std::optional<Location> Replicas::device_affinity(const Inputs& inputs,
                                                  const RunOptions& options) const {
  if (size() == 1) return std::nullopt;
  std::optional<Location> affinity;
  const auto note = [&](std::string_view role, const std::string& name, Location location) {
    if (location.on_host() || location == affinity) return;
    if (affinity) {
      fail(kInvalid, "{} {} is on {}, but another tensor of the call is on {}. Put them together.",
           role, quote(name), to_string(location), to_string(*affinity));
    }
    affinity = location;
    if (std::ranges::count(all_, location, &Replica::location) > 0) return;
    std::vector<std::string> devices;
    for (const Replica& replica : all_) devices.push_back(to_string(replica.location));
    fail(kInvalid, "{} {} is on {}, but the replicas are on {}. Move it to one, or to the host.",
         role, quote(name), to_string(location), join(devices));
  };
  for (const Input& input : inputs) {
    if (is_on_device(&input)) note("Input", input.name(), input.tensor().location());
  }
  for (const auto& [name, tensor] : options.into) {
    note("The buffer for output", name, tensor.location());
  }
  // A stream belongs to one GPU, and its handle does not say which.
  return affinity || !options.stream ? affinity : first().location;
}

Replicas::InFlightGuard Replicas::in_flight(Replica& replica) const {
  if (size() == 1) return nullptr;
  replica.requests.add();
  ++replica.load;
  return InFlightGuard(&replica);
}

template <class Cost>
Replica& Replicas::cheapest(std::optional<Location> affinity, const Cost& cost) {
  return *std::ranges::min_element(all_, {}, [&](const Replica& replica) {
    return std::tuple(affinity && replica.location != *affinity, cost(replica));
  });
}

Replica& Replicas::least_loaded(std::optional<Location> affinity) {
  // Equals take turns, so that each has earned its plans by the time the load rises.
  return cheapest(affinity, [](const Replica& replica) {
    return std::pair(replica.load.load(), replica.requests.get());
  });
}

Replica& Replicas::for_sequence(std::optional<Location> affinity) {
  return cheapest(affinity, [](const Replica& replica) {
    return std::pair(replica.assembly->sequence_manager()->open_count(), replica.load.load());
  });
}

std::function<bool()> Replicas::mark(StreamHandle stream) const {
  // The default stream is on every GPU. Any other refuses the events of all GPUs but its own.
  const auto events = std::make_shared<std::vector<Event>>();
  std::exception_ptr refusal;
  for (const Replica& replica : all_) {
    if (replica.location.on_host()) continue;
    try {
      Event event(replica.budget->device());
      event.record(stream);
      events->push_back(std::move(event));
    } catch (const Error&) {
      refusal = std::current_exception();
    }
  }
  if (events->empty() && refusal) std::rethrow_exception(refusal);
  return [events] { return std::ranges::all_of(*events, &Event::done); };
}

Report Replicas::static_report(const Options& options) const {
  Report static_report = first().static_report;
  std::set<std::string> devices{static_report.device};
  for (auto replica = begin() + 1; replica != end(); ++replica) {
    const Report& own = replica->static_report;
    // Without the option, the limit is the size of a GPU, which replicas may share.
    if (devices.insert(own.device).second || options.memory_limit > 0) {
      static_report.memory_limit += own.memory_limit;
    }
    for (const std::string& notice : own.notices) {
      if (std::ranges::count(static_report.notices, notice) == 0)
        static_report.notices.push_back(notice);
    }
  }
  return static_report;
}

void Replicas::count(Stats& stats) const {
  for (const Replica& replica : all_) {
    if (replica.assembly) replica.assembly->count(stats);
  }
}

void Replicas::describe(Report& report) const {
  if (!first().assembly) return;
  if (size() == 1) return first().assembly->describe(report);
  for (std::size_t index = 0; index < size(); ++index) {
    const std::size_t known_plans = report.plans.size();
    std::vector<Fallback> known = std::exchange(report.fallbacks, {});
    all_[index].assembly->describe(report);
    for (PlanReport& plan : std::span(report.plans).subspan(known_plans)) {
      plan.inputs = format("replica {}: {}", index, plan.inputs);
    }
    add_new_fallbacks(std::exchange(report.fallbacks, std::move(known)), report);
  }
}

void Replicas::count_memory(Stats& stats) const {
  stats.device_bytes = stats.peak_device_bytes = stats.pinned_bytes = 0;
  for (const Replica& replica : all_) {
    stats.device_bytes += replica.budget->total();
    stats.peak_device_bytes += replica.budget->peak();
    stats.pinned_bytes += replica.budget->held(MemoryKind::pinned);
  }
}

void Replicas::list(Report& report) const {
  if (size() == 1) return;
  for (const Replica& replica : all_) {
    report.replicas.push_back({to_string(replica.location), replica.requests.get()});
  }
}

std::vector<std::shared_ptr<WorkerPool>> Replicas::pools() const {
  std::vector<std::shared_ptr<WorkerPool>> pools;
  for (const Replica& replica : all_) {
    if (replica.assembly) replica.assembly->list_pools(pools);
  }
  return pools;
}

void Replicas::exchange_assemblies(Replicas& others) {
  for (std::size_t index = 0; index < size(); ++index) {
    Replica& other = others.all_.at(index);
    std::swap(all_[index].assembly, other.assembly);
    std::swap(all_[index].budget, other.budget);
    std::swap(all_[index].static_report, other.static_report);
  }
}

void Replicas::free() {
  for (Replica& replica : all_) replica.assembly.reset();
}

}  // namespace ortlane
