#include "api/replicas.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "batching/partial_batching.h"
#include "batching/proof/find_layout.h"
#include "core/state_patterns.h"
#include "core/text.h"

namespace ortlane {

namespace {

/// Adds those that the report does not have yet.
void add_new_fallbacks(std::vector<Fallback> fallbacks, Report& report) {
  for (Fallback& fallback : fallbacks) {
    const auto repeats = [&](const Fallback& known) {
      return known.subject == fallback.subject && known.reason == fallback.reason;
    };
    if (std::ranges::none_of(report.fallbacks, repeats))
      report.fallbacks.push_back(std::move(fallback));
  }
}

/// Whether a state's input and output declare different sizes on an axis after the first.
bool declares_growing_state(const Signature& signature, const Options& options) {
  return std::ranges::any_of(options.state, [&](const auto& link) {
    const auto& before = signature.feed(find_feed(signature, link.first)).shape;
    const auto& after = signature.outputs[find_output(signature, link.second)].shape;
    return before && after && !before->empty() && before->size() == after->size() &&
           !std::equal(before->begin() + 1, before->end(), after->begin() + 1,
                       [](const Dimension& a, const Dimension& b) {
                         return a.size >= 0 || a.name == b.name;
                       });
  });
}

}  // namespace

Replica::Replica(ReplicaSpec loaded, const Options& options)
    : budget(std::move(loaded.budget)),
      static_report(std::move(loaded.static_report)),
      location(loaded.stage_graph.location()),
      runners_(std::make_unique<Runners>(loaded, budget, options)) {
  auto& [whole, reference, frames, contexts, copier, layout, stack, verifier, sequences] =
      *runners_;
  const StageGraph graph = frames.rest_of(whole);
  Options chosen = frames.with_batch_axes(options);
  chosen.progress = nullptr;  // It may point into its caller's stack.
  // Some runners are made later, when the working folder may be another.
  if (!options.trace.empty()) chosen.trace = std::filesystem::absolute(options.trace);
  chosen.verify = reference ? reference->share : 0;

  auto executor = contexts.runner_for(graph, chosen);
  auto& rows = layout.rows;
  auto& notices = static_report.notices;
  try {
    if (options.max_batch > 0) rows = find_row_layout(graph, *executor, chosen, notices);
  } catch (const Error& refusal) {
    if (refusal.code() != ErrorCode::unsupported) throw;
    executor->trim({});  // The next executor would take the trial's scratch memory for weights.
    // Sequences at different lengths are never stacked, so their batches need no proof.
    layout.only_shares_launches = executor->serves_ranges() && options.pad.empty() &&
                                  declares_growing_state(graph.signature(), options);
    if (layout.only_shares_launches) {
      notices.push_back(
          format("Calls share a batch only in compiled plans for ranges of sizes. They are not "
                 "stacked, since {}",
                 refusal.what()));
    } else {
      executor = partly_batched_runner(graph, contexts, chosen, notices);
    }
    if (!executor) {
      if (options.when_unbatchable == WhenUnbatchable::fail) throw;
      notices.push_back(unbatched_notice(refusal));
      chosen.max_batch = 0;
      executor = contexts.runner_for(graph, chosen);
    }
  }
  if (!options.pad.empty()) {
    layout.padding =
        Padding(executor->signature(),
                find_padded_dimensions(graph, options, rows ? &*rows : nullptr, notices),
                options.pad_values, copier);
  }
  stack =
      std::make_unique<RunnerStack>(std::move(executor), graph.signature(), layout, copier, chosen);
  if (reference) {
    Reference rest = *reference;
    rest.stage_graph = frames.rest_of(reference->stage_graph);
    verifier = std::make_unique<Verifier>(rest, *stack, contexts, layout, chosen);
  }
  if (options.state.empty()) return;
  state_ports = std::make_shared<StatePorts>(whole, stack->signature(), chosen,
                                             rows ? rows : guess_row_layout(whole, options));
  sequences = std::make_unique<SequenceManager>(whole, contexts, *stack, layout, state_ports,
                                                std::move(chosen), verifier.get());
}

void Replica::swap_runners(Replica& other) {
  std::swap(runners_, other.runners_);
  std::swap(budget, other.budget);
  std::swap(static_report, other.static_report);
}

Runner& Replica::runner() const {
  return runners_->verifier ? *runners_->verifier : runners_->stack->runner();
}

void Replica::warm_up(const Inputs& inputs, const RunOptions& options) const {
  const Signature& signature = runners_->stack->signature();
  const auto is_state = [&](const Input& input) {
    return state_ports->is_state(find_feed(signature, input.name()));
  };
  if (state_ports && std::ranges::none_of(inputs, is_state)) {
    return runners_->sequences->warm_up(state_ports->check_step(inputs, options));
  }
  Request request = check_request(signature, location, inputs, options);
  Inputs resized;
  runners_->frames.resize(request, resized, runners_->copier, runner());
  runner().warm_up(request);
}

void Replica::trim(TrimOptions options) const {
  if (runners_->sequences) runners_->sequences->trim(options);
  runner().trim(options);
}

void Replica::list_pools(std::vector<std::shared_ptr<WorkerPool>>& pools) const {
  if (!runners_) return;
  runners_->stack->list_pools(pools);
  if (runners_->sequences) runners_->sequences->list_pools(pools);
}

void Replica::count(Stats& stats) const {
  if (!runners_) return;
  runner().count(stats);
  if (runners_->sequences) runners_->sequences->count(stats);
  runners_->contexts.count(stats);
}

void Replica::describe(Report& report) const {
  if (!runners_) return;
  runner().describe(report);
  if (!runners_->sequences) return;
  Report steps;
  steps.batching = report.batching;
  runners_->sequences->describe(steps);
  report.batching = std::move(steps.batching);
  std::ranges::move(steps.plans, std::back_inserter(report.plans));
  // What keeps the model from a graph keeps its steps from one too.
  add_new_fallbacks(std::move(steps.fallbacks), report);
}

Replicas::Replicas(std::vector<ReplicaSpec> loaded, const Options& options) {
  Options expanded = options;
  expanded.state = expand_state_patterns(options.state, loaded.front().stage_graph.signature());
  for (ReplicaSpec& one : loaded) all_.emplace_back(std::move(one), expanded);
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
  // Ties go to the replica with the fewest requests so far, so that each has captured its graphs by
  // the time the load rises.
  return cheapest(affinity, [](const Replica& replica) {
    return std::pair(replica.load.load(), replica.requests.get());
  });
}

Replica& Replicas::for_sequence(std::optional<Location> affinity) {
  return cheapest(affinity, [](const Replica& replica) {
    return std::pair(replica.runners().sequences->open_count(), replica.load.load());
  });
}

std::function<bool()> Replicas::mark(StreamHandle stream) const {
  // The default stream is on every GPU. Any other refuses the events of all GPUs but its own.
  const auto events = std::make_shared<std::vector<Event>>();
  std::exception_ptr refusal;
  for (const Replica& replica : all_) {
    if (replica.location.kind != Location::Kind::cuda) continue;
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
  for (const Replica& replica : all_) replica.count(stats);
}

void Replicas::describe(Report& report) const {
  if (size() == 1) return first().describe(report);
  for (std::size_t index = 0; index < size(); ++index) {
    const std::size_t known_plans = report.plans.size();
    std::vector<Fallback> known = std::exchange(report.fallbacks, {});
    all_[index].describe(report);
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

void Replicas::swap_runners(Replicas& others) {
  for (std::size_t index = 0; index < size(); ++index)
    all_[index].swap_runners(others.all_.at(index));
}

void Replicas::close() {
  for (Replica& replica : all_) replica.close();
}

}  // namespace ortlane
