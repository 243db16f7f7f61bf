#include "exec/plan_manager.h"

#include <algorithm>
#include <array>
#include <climits>

#include "core/log.h"
#include "exec/executor.h"
#include "exec/graph_launch.h"

namespace ortlane {
namespace {

// As many as the GPU has hardware queues by default. Each is made when callers first need it.
constexpr std::size_t kDefaultLanes = 8;
// More would only make the batches smaller, and each needs a graph for every bucket.
constexpr std::size_t kLanesForBatches = 4;
// One fills the gaps between the other's kernels.
constexpr std::size_t kLanesForHeavyPlans = 2;
// Each sealed plan has a session, whose library handles take 72 MiB on an H100.
constexpr std::size_t kMaxSealedPlans = 32;
constexpr std::size_t kMaxSharedPlans = 256;
// Each TensorRT lane holds another copy of an engine for every plan.
constexpr std::size_t kLanesForEngines = 2;
constexpr int kAttemptsWhenAsked = 3;
// A model that has no plan after this many refused shapes will refuse the rest too.
constexpr int kRefusalsToGiveUp = 3;

std::size_t lanes_of(const Stage& stage, const Options& options) {
  const bool costly = stage.capture_rules().session_per_graph && options.lanes == 0;
  return costly ? kLanesForEngines : lanes_for(options);
}

PlanCache::Limits limits_for(const Stage& stage, const DeviceContext& context,
                             const Options& options) {
  const std::size_t limit = context.budget->limit();
  const std::size_t weights = context.budget->used();
  const std::size_t rest = (limit > 0 ? limit : context.device.total_bytes()) - weights;
  // Some is left for eager runs and results, and without a limit for the GPU's other users.
  return {lanes_of(stage, options), options.lanes > 0 ? lanes_for(options) : kLanesForHeavyPlans,
          stage.capture_rules().sealed ? kMaxSealedPlans : kMaxSharedPlans,
          weights + (limit > 0 ? rest / 4 * 3 : rest / 2)};
}

/// Where a capture would fail other threads' calls to CUDA, only the caller may ask for one.
Graphs mode_on(const Device& device, Graphs wanted) {
  return wanted == Graphs::automatic && !device.isolates_captures() ? Graphs::warmed : wanted;
}

/// The kernels of a pipeline's other stages take no run-time sizes.
bool may_use_ranges(Stage& stage, Graphs mode) {
  std::vector<std::shared_ptr<CompiledStage>> models;
  const std::shared_ptr<Stage> compiled = stage.specialize(models);
  return mode == Graphs::automatic && models.size() == 1 && compiled == models.front();
}

}  // namespace

std::size_t lanes_for(const Options& options) {
  if (options.lanes > 0) return options.lanes;
  return options.max_batch > 0 ? kLanesForBatches : kDefaultLanes;
}

PlanManager::PlanManager(Stage& stage, DeviceContext& context, const Telemetry& telemetry,
                         const Options& options)
    : stage_(stage),
      context_(context),
      telemetry_(telemetry),
      mode_(mode_on(context.device, options.graphs)),
      not_compiled_reason_(reason_not_to_compile(options)),
      max_batch_(options.max_batch),
      uses_ranges_(may_use_ranges(stage, mode_)),
      shares_launches_(options.max_batch > 1),
      lanes_(lanes_of(stage, options)),
      plans_(*context.budget, limits_for(stage, context, options)) {
  const std::string not_capturable_reason =
      mode_ == Graphs::off ? "graphs is off" : stage.capture_rules().not_capturable_reason;
  if (not_capturable_reason.empty()) return;
  given_up_ = !stage.capture_rules().needs_compiling;
  fall_back("model", not_capturable_reason);
}

void note_fallback(FallbackLog& fallbacks, Graphs mode, const std::string& subject,
                   const std::string& reason) {
  if (mode == Graphs::require) {
    fail(ErrorCode::unsupported,
         "graphs is \"require\", but there can be no graph for {}: {}. Set graphs to \"auto\" to "
         "run it eagerly.",
         subject == "model" ? "this model" : printable(subject), reason);
  }
  if (fallbacks.note(subject, reason) && mode != Graphs::off) {
    write_log(LogLevel::info, "Running eagerly: {}: {}.", subject, reason);
  }
}

void PlanManager::fall_back(const std::string& subject, const std::string& reason) {
  note_fallback(fallbacks_, mode_, subject, reason);
}

bool PlanManager::may_have_plan(const Request& request) {
  if (given_up_) return false;
  if (request.planning == Planning::never && !uses_ranges_) {
    fall_back("steps of sequences",
              "their state changes its shape, so no plan would be used twice");
    return false;
  }
  const std::string not_capturable_reason = find_request_blocker(stage_, request);
  if (!not_capturable_reason.empty()) fall_back(describe_feeds(request), not_capturable_reason);
  return not_capturable_reason.empty();
}

PlanManager::Route PlanManager::route(const Request& request, bool is_unstacked) {
  Route route;
  if (!may_have_plan(request)) return route;
  const bool may_repeat = request.planning != Planning::never;
  if (may_repeat) route.key = plan_key(stage_, request);
  const auto find_exact = [&] {
    return may_repeat ? find({route.key, request}) : PlanCache::Choice();
  };
  PlanCache::Choice exact = find_exact();
  // A shape keeps the kernels that are made for it alone, but gets none once a range holds it.
  if (uses_ranges_ && !exact.has_had_compilation &&
      (max_batch_ == 0 || is_unstacked || !may_repeat)) {
    route.family = family_key(stage_, request);
    route.sizes = all_sizes(request);
    const SizeRanges::Found ranges = ranges_.find(route.family, {&route.sizes, 1});
    if (ranges.own || !ranges.others.empty()) {
      exact = {};
      const bool has_range = route_by_range(std::array{&request}, ranges, route);
      if (route.lease.graph() != nullptr) return route;
      exact = find_exact();
      exact.wants_next_tier &= !has_range;
    }
  }
  route.lease = improve({route.key, request}, std::move(exact));
  return route;
}

std::string PlanManager::sharing_key(const Request& request) {
  if (!shares_launches_ || !uses_ranges_ || given_up_ ||
      !find_request_blocker(stage_, request).empty())
    return {};
  std::string family = family_key(stage_, request);
  if (request.planning == Planning::never) return family;
  if (has_lost_a_range_) return {};
  const Shape sizes = all_sizes(request);
  const SizeRanges::Found ranges = ranges_.find(family, {&sizes, 1});
  if (ranges.own || !ranges.others.empty()) return family;
  ranges_.note(family, sizes);
  return {};
}

PlanManager::Route PlanManager::route_together(Requests requests) {
  Route route;
  if (!shares_launches_ || std::ssize(requests) > max_batch_) return route;
  route.family = family_key(stage_, *requests.front());
  std::vector<Shape> sizes;
  sizes.reserve(requests.size());
  for (const Request* request : requests) sizes.push_back(all_sizes(*request));
  route.sizes = sizes.front();
  for (const Shape& each : sizes)
    std::ranges::transform(route.sizes, each, route.sizes.begin(), std::ranges::max);
  const SizeRanges::Found ranges = ranges_.find(route.family, sizes);
  route_by_range(requests, ranges.shared_by(std::ssize(requests), max_batch_), route);
  return route;
}

bool PlanManager::route_by_range(Requests requests, const SizeRanges::Found& ranges, Route& route) {
  const auto& [own, others] = ranges;
  const Request& request = *requests.front();
  const auto is_right_for_all = [&](const CapturedGraph& graph) {
    return std::ranges::all_of(
        requests, [&](const Request* each) { return graph.ranged->values_for(*each).has_value(); });
  };
  const auto serves = [&](const SizeRanges::Range& range, LaneLease lease) {
    if (lease.graph() == nullptr || !is_right_for_all(*lease.graph())) return false;
    route.key = range->key;
    route.lease = std::move(lease);
    return true;
  };
  bool is_to_come = false;
  if (own) {
    const Wanted plan{own->key, request, own};
    PlanCache::Choice found = find(plan);
    const CapturedGraph* graph = found.lease.graph();
    // The program of a range may be right for only some of its sizes.
    if (graph == nullptr || graph->ranged->values_for(request)) {
      if (serves(own, improve(plan, std::move(found)))) {
        route.family.clear();
        return true;
      }
      const auto compilation = plans_.tier_of(own->key).value_or(PlanCache::Tier()).compilation;
      is_to_come = compilation && compilation->is_done()
                       ? compilation->can_be_finished_with(request)
                       : !plans_.is_retired(own->key);
    }
  }
  if (is_to_come) route.range_key = own->key;
  return std::ranges::any_of(others,
                             [&](const SizeRanges::Range& range) {
                               return serves(range, find({range->key, request, range}).lease);
                             }) ||
         is_to_come;
}

void PlanManager::note_success(const Route& route, Clock::duration took) {
  if (route.lease.graph() == nullptr && !route.key.empty()) plans_.note_eager_run(route.key, took);
  if (!route.range_key.empty()) plans_.note_eager_run(route.range_key, took);
  if (!route.family.empty()) ranges_.note(route.family, route.sizes);
}

PlanCache::Choice PlanManager::find(const Wanted& plan) {
  auto choice = plans_.choose(plan.key, plan.request.forced_lane);
  if (mode_ == Graphs::warmed) choice.wants_graph = choice.wants_next_tier = false;
  if (mode_ == Graphs::require && choice.lease.graph() == nullptr) choice.wants_graph = true;
  return choice;
}

LaneLease PlanManager::improve(const Wanted& plan, PlanCache::Choice found) {
  if (found.wants_next_tier) return advance_tier(plan, std::move(found.lease));
  return found.wants_graph ? build(plan, std::move(found.lease)) : std::move(found.lease);
}

/// Captures a graph, which may open a session and runs the model twice.
LaneLease PlanManager::build(const Wanted& plan, LaneLease found) {
  const bool is_required = mode_ == Graphs::require && found.graph() == nullptr;
  std::unique_lock planning(planning_, std::defer_lock);
  if (is_required) {
    planning.lock();
  } else if (!planning.try_lock()) {
    return found;
  }
  found = LaneLease();
  // Another thread may have made the graph since `find`.
  if (auto again = find(plan); is_required ? !!again.lease.graph() : !again.wants_graph) {
    return std::move(again.lease);
  }
  add_graph(plan, is_required ? Urgency::now : Urgency::when_convenient);
  return find(plan).lease;
}

/// Begins to compile the plan, or gives it the kernels that have been compiled.
LaneLease PlanManager::advance_tier(const Wanted& plan, LaneLease found) {
  const std::unique_lock planning(planning_, std::try_to_lock);
  if (!planning) return found;
  found = LaneLease();
  // Another thread may have taken the step since `find`.
  if (find(plan).wants_next_tier) take_tier_step(plan);
  return find(plan).lease;
}

void PlanManager::take_tier_step(const Wanted& plan) {
  const Span span(telemetry_, "compile", plan.request);
  try {
    PlanCache::Tier tier = plans_.tier_of(plan.key).value();
    if (!tier.compilation) return plans_.set_tier(plan.key, begin_compiling(plan));
    if (plan.range && !tier.compilation->can_be_finished_with(plan.request)) return;
    change_to_compiled(plan, std::move(tier));
  } catch (const std::exception& failure) {
    context_.device.check_health();
    write_log(LogLevel::info, "The plan for {} is not compiled: {}.", plan.inputs(),
              failure.what());
    plans_.set_tier(plan.key, {.not_compiled_reason = failure.what()});
    if (needs_compiling(plan)) {
      plans_.retire(plan.key);
      fallbacks_.note(plan.inputs(), format("it was not compiled: {}", failure.what()));
      if (!plan.range) given_up_ = captured_.get() == 0;
    }
    if (plan.range) has_lost_a_range_ = true;
    if (plan.range && !has_compiled_for_several_) shares_launches_ = false;
    if (plan.range && ++ranges_failed_ >= kRefusalsToGiveUp && ranges_compiled_ == 0)
      uses_ranges_ = false;
    trim_lanes();
  }
}

PlanCache::Tier PlanManager::begin_compiling(const Wanted& plan) {
  // A model's compiler serves one plan at a time.
  if (const auto earlier = plans_.latest_compilation()) ignore_errors([&] { earlier->finish(); });
  std::vector<std::shared_ptr<CompiledStage>> models;
  std::shared_ptr<Stage> specialized = stage_.specialize(models);
  if (plan.range) models.front()->widen_to(plan.range);
  Request trial = plan.request;
  trial.wait_limit = {};  // Its deadline would otherwise cost the plan its compilation.
  for (Fetch& fetch : trial.fetches) fetch = {.port = fetch.port};
  run_eagerly(*specialized, context_, trial);
  return {std::make_shared<Compilation>(std::move(specialized), std::move(models))};
}

void PlanManager::change_to_compiled(const Wanted& plan, PlanCache::Tier tier) {
  const auto& [key, request, range] = plan;
  const std::shared_ptr<Stage> compiled = tier.compilation->finish();
  auto graphs = plans_.graphs_of(key);
  // On the lane of the graph that it is to beat, so that both meet the same load.
  const auto old = std::ranges::find_if(graphs, [](const auto& graph) { return !!graph; });
  const std::size_t lane = old != graphs.end() ? old - graphs.begin() : choose_lane(graphs);
  const Rival rival = [&](const Request& own) {
    // A plan for several requests serves two at the least.
    if (range && range->requests > 1) run_eagerly(stage_, context_, own);
    if (old == graphs.end()) run_eagerly(stage_, context_, own);
    if (old != graphs.end()) launch_graph(**old, context_, stage_.signature(), own);
  };
  auto captured = capture_graph(capture_session_for(compiled, {}), *lanes_[lane], context_,
                                compiled->capture_rules(), request, rival);
  if (old == graphs.end()) captured_.add();
  if (range) ++ranges_compiled_;
  has_compiled_for_several_ |= range && range->requests > 1;
  fallbacks_.withdraw("model");
  captured->tolerance = tier.compilation->tolerance();
  graphs.clear();
  tier.is_compiled = true;
  plans_.set_tier(key, std::move(tier), lane, std::move(captured));
  trim_lanes();
  write_log(LogLevel::info, "Compiled the plan for {}.", plan.inputs());
}

bool PlanManager::warm_up(const Request& request) {
  if (!may_have_plan(request) || request.planning == Planning::never) return false;
  const std::string key = plan_key(stage_, request);
  const Wanted plan{key, request};
  std::unique_lock planning(planning_);
  if (!plans_.tier_of(key) && !add_graph(plan, Urgency::now)) return false;
  while (!plans_.tier_of(key).value().is_final()) {
    if (const std::shared_future<void> running = plans_.running_compilation(); running.valid()) {
      planning.unlock();  // Other shapes get their plans meanwhile.
      running.wait();
      planning.lock();
    } else {
      take_tier_step(plan);
    }
    // The plan may be gone. One that had no graph to start from has then failed.
    if (!plans_.tier_of(key)) return !stage_.capture_rules().needs_compiling;
  }
  try {
    while (!plans_.is_complete(key) && plans_.has_room_for_graph() &&
           add_graph(plan, Urgency::now)) {
    }
  } catch (const AllocationError&) {
    trim_lanes();  // The lanes that fit are enough.
  }
  return true;
}

bool PlanManager::add_graph(const Wanted& plan, Urgency urgency) {
  for (int attempt = 1;; ++attempt) {
    try {
      try_add_graph(plan);
      return true;
    } catch (const CaptureFailure& failure) {
      failed_.add();
      write_log(LogLevel::warning, "No graph was made for {}: {}.", plan.inputs(), failure.what());
      const bool again = failure.kind() == CaptureFailure::Kind::invalidated &&
                         urgency == Urgency::now && attempt < kAttemptsWhenAsked;
      if (again) continue;
      note_failure(plan, failure);
    } catch (const Error& failure) {
      // If the request is at fault, its eager run will say so.
      if (urgency == Urgency::now || failure.code() == ErrorCode::device_lost) throw;
      note_failure(plan, failure);
    }
    return false;
  }
}

void PlanManager::try_add_graph(const Wanted& plan) {
  const auto& [key, request, range] = plan;
  const auto graphs = plans_.graphs_of(key);
  const auto missing = static_cast<std::size_t>(std::ranges::count(graphs, nullptr));
  if (missing == 0) return;
  const Span span(telemetry_, "make graph", request);
  while (missing == graphs.size() && plans_.evict_if_full()) {
    context_.trim();
    trim_lanes();
  }
  if (needs_compiling(plan) && missing == graphs.size()) {
    return plans_.add(key, plan.inputs(), 0, nullptr, {});
  }
  const auto start = Clock::now();
  const std::size_t used_before = context_.budget->used();
  const std::size_t lane = choose_lane(graphs);
  const PlanCache::Tier tier = plans_.tier_of(key).value_or(PlanCache::Tier());
  const auto compiled = tier.is_compiled ? tier.compilation->finish() : nullptr;
  auto captured = capture_graph(capture_session_for(compiled, graphs), *lanes_[lane], context_,
                                (compiled ? *compiled : stage_).capture_rules(), request);
  if (compiled) captured->tolerance = tier.compilation->tolerance();
  const std::size_t used = std::max(context_.budget->used(), used_before) - used_before;
  const std::string inputs = plan.inputs();
  const auto took = Clock::now() - start;
  plans_.add(key, inputs, lane, std::move(captured), {took, used});
  const bool is_new = missing == graphs.size();
  std::vector<std::shared_ptr<CompiledStage>> models;
  if (is_new && !stage_.specialize(models))
    plans_.set_tier(key, {.not_compiled_reason = not_compiled_reason_});
  write_log(is_new ? LogLevel::info : LogLevel::debug, "Made {} for {} in {:.0f} ms, with {}.",
            is_new ? "a plan" : "another lane's graph", inputs,
            std::chrono::duration<double, std::milli>(took).count(), describe_bytes(used));
  fallbacks_.withdraw(inputs);
  captured_.add();
  refusals_in_a_row_ = 0;
}

std::size_t PlanManager::choose_lane(
    const std::vector<std::shared_ptr<const CapturedGraph>>& graphs) {
  const auto load = [&](std::size_t lane) {
    if (graphs[lane]) return INT_MAX;
    return lanes_[lane] ? lanes_[lane]->load.load() : 0;
  };
  std::size_t best = 0;
  for (std::size_t lane = 1; lane < lanes_.size(); ++lane) {
    if (load(lane) < load(best)) best = lane;
  }
  if (!lanes_[best]) lanes_[best] = std::make_unique<Lane>(context_.budget);
  return best;
}

std::shared_ptr<CaptureSession> PlanManager::capture_session_for(
    const std::shared_ptr<Stage>& compiled,
    const std::vector<std::shared_ptr<const CapturedGraph>>& graphs) {
  for (const auto& graph : graphs) {
    if (!graph || stage_.capture_rules().session_per_graph) continue;
    if (!graph->capture_session->invalidated) return graph->capture_session;
  }
  auto shared = shared_capture_session_.lock();
  if (!compiled && shared && !shared->invalidated) return shared;
  auto capture_session = std::make_shared<CaptureSession>(context_.device);
  capture_session->session =
      (compiled ? *compiled : stage_).open_on(capture_session->stream.handle());
  capture_session->compiled_stage = compiled;
  if (!compiled && !stage_.capture_rules().sealed) shared_capture_session_ = capture_session;
  return capture_session;
}

void PlanManager::note_failure(const Wanted& plan, const Error& failure) {
  const std::string& key = plan.key;
  const auto* capture = dynamic_cast<const CaptureFailure*>(&failure);
  using enum CaptureFailure::Kind;
  const auto kind = capture != nullptr ? capture->kind() : invalidated;
  plans_.note_failure(key, kind == refused);
  trim_lanes();
  // A plan that only failed to gain a lane still serves its requests.
  if (std::ranges::any_of(plans_.graphs_of(key), [](const auto& graph) { return !!graph; })) return;
  fall_back(plan.inputs(), failure.what());
  if (kind == refused && ++refusals_in_a_row_ >= kRefusalsToGiveUp && plans_.size() == 0) {
    fall_back("model", failure.what());
    given_up_ = true;
  }
}

void PlanManager::retire(const std::string& key, const std::string& reason) {
  const std::lock_guard planning(planning_);
  has_lost_a_range_ = true;
  if (const auto inputs = plans_.retire(key)) fallbacks_.note(*inputs, reason);
}

void PlanManager::trim_lanes() {
  for (const auto& lane : lanes_) {
    if (lane) lane->scratch()->trim();
  }
}

void PlanManager::trim(TrimOptions options) {
  const std::lock_guard planning(planning_);
  if (options.plans) plans_.evict_all();
  if (const auto latest = plans_.latest_compilation(); latest && latest->is_done())
    ignore_errors([&] { latest->finish(); });
  trim_lanes();
  if (captured_.get() > 0) context_.device.trim_graph_memory();
}

void PlanManager::count(Stats& stats) const {
  stats.plans += plans_.size();
  stats.plans_evicted += plans_.evicted();
  stats.graphs_captured += captured_.get();
  stats.captures_failed += failed_.get();
}

void PlanManager::describe(Report& report) const {
  report.lanes = static_cast<int>(lanes_.size());
  std::ranges::move(plans_.describe(stage_.capture_rules().sealed),
                    std::back_inserter(report.plans));
  fallbacks_.append_to(report.fallbacks);
  if (const std::size_t waiting = plans_.waiting(); waiting > 0 && !given_up_) {
    const char* reason =
        "they have not come back often enough to pay for one; warm_up makes one at once";
    if (mode_ == Graphs::warmed) {
      reason = context_.device.isolates_captures()
                   ? "graphs is \"warmed\", and warm_up has not named them"
                   : "with this driver a capture can fail other threads' CUDA calls, so only "
                     "warm_up makes a plan, and warm_up has not named them";
    }
    report.fallbacks.push_back({format("{} shape(s) without a plan", waiting), reason});
  }
}

}  // namespace ortlane
