#include "exec/plan_cache.h"

#include <algorithm>
#include <climits>

#include "core/log.h"
#include "core/text.h"

namespace ortlane {
namespace {

// Inputs that the host reads are shapes, axes and flags. Anything larger is data, and never
// repeats.
constexpr std::size_t kMaxKeyedBytes = 1024;

void append(std::string& key, const void* data, std::size_t bytes) {
  if (bytes > 0) key.append(static_cast<const char*>(data), bytes);
}

void append(std::string& key, std::size_t number) { append(key, &number, sizeof number); }

std::string key_with_sizes_up_to(std::int64_t most, const Stage& stage, const Request& request) {
  std::string key;
  key.reserve(128);
  for (std::size_t index = 0; index < request.feeds.size(); ++index) {
    if (request.feeds[index] == nullptr) continue;
    const TensorView& tensor = request.feeds[index]->tensor();
    const bool is_by_value = stage.capture_rules().role_in_plans(index) == FeedRole::by_value;
    append(key, index);
    append(key, tensor.shape().size());
    for (const std::int64_t size : tensor.shape())
      append(key, is_by_value ? size : std::min(size, most));
    if (is_by_value) append(key, tensor.data(), tensor.size_bytes());
  }
  for (const Fetch& fetch : request.fetches) append(key, request.feeds.size() + fetch.port);
  return key;
}

}  // namespace

std::string find_request_blocker(const Stage& stage, const Request& request) {
  const Signature& signature = stage.signature();
  for (std::size_t index = 0; index < request.feeds.size(); ++index) {
    const Input* feed = request.feeds[index];
    const Port& port = signature.feed(index);
    if (feed == nullptr) continue;
    if (!is_numeric_tensor(port)) {
      return format("input {} is a {}, which lives on the host", quote(port.name), port.type);
    }
    if (stage.capture_rules().role_in_plans(index) != FeedRole::by_value) continue;
    if (is_on_device(feed)) {
      return format("input {} is read on the host, but is given on the device", quote(port.name));
    }
    if (feed->tensor().size_bytes() > kMaxKeyedBytes) {
      return format("input {} is read on the host, where a graph would freeze it",
                    quote(port.name));
    }
  }
  for (const Fetch& fetch : request.fetches) {
    const Port& port = signature.outputs[fetch.port];
    if (fetch.on_device && stage.capture_rules().updates_in_place(request, fetch)) {
      return format("output {} updates an input in place, and a graph would copy the whole of it",
                    quote(port.name));
    }
    if (!is_numeric_tensor(port) || port.optional) {
      return format("output {} is a {}, which has no fixed buffer", quote(port.name), port.type);
    }
    if (std::ranges::any_of(request.feeds,
                            [&](const Input* feed) { return feed && feed->name() == port.name; })) {
      return format("output {} is an input handed back, which no kernel writes", quote(port.name));
    }
  }
  return {};
}

std::string plan_key(const Stage& stage, const Request& request) {
  return key_with_sizes_up_to(INT64_MAX, stage, request);
}

std::string family_key(const Stage& stage, const Request& request) {
  return key_with_sizes_up_to(2, stage, request);
}

namespace {

constexpr std::uint64_t kRunsBeforePlan = 2;
// Most programs have a few shapes and will use them for long, so the first plans come on credit.
constexpr std::size_t kPlansOnCredit = 4;
// Shapes in rotation, or drawn evenly at random, hardly ever come this often between two uses of
// the least recent plan. So more shapes than fit leave the plans as they are.
constexpr std::uint64_t kRunsToEvict = 16;
constexpr std::size_t kMaxCandidates = 4096;
constexpr unsigned kMaxBackOff = 10;

}  // namespace

PlanAdmissionPolicy::Candidate& PlanAdmissionPolicy::entry(const std::string& key) {
  if (candidates_.size() >= kMaxCandidates && !candidates_.contains(key)) {
    // Halving forgets the shapes that came once or long ago, and keeps those that are frequent.
    for (auto& [name, candidate] : candidates_) candidate.runs /= 2;
    std::erase_if(candidates_, [](const auto& item) { return item.second.runs == 0; });
    if (candidates_.size() > kMaxCandidates / 2) candidates_.clear();
  }
  const auto [found, is_new] = candidates_.try_emplace(key);
  if (is_new) found->second.refused = retired_.contains(key);
  return found->second;
}

void PlanAdmissionPolicy::note_eager_run(const std::string& key, Duration took,
                                         const CacheState& cache_state) {
  Candidate& candidate = entry(key);
  ++candidate.runs;
  candidate.eager_time += took;
  if (cache_state.victim_last_used.value_or(0) >= candidate.streak_start) {
    candidate.streak = 0;
    candidate.streak_start = cache_state.now;
  }
  ++candidate.streak;
}

bool PlanAdmissionPolicy::should_capture(const std::string& key,
                                         const CacheState& cache_state) const {
  const auto found = candidates_.find(key);
  if (found == candidates_.end() || found->second.refused) return false;
  const Candidate& candidate = found->second;
  if (candidate.runs < kRunsBeforePlan << (2 * candidate.failures)) return false;
  if (cache_state.victim_last_used && (*cache_state.victim_last_used >= candidate.streak_start ||
                                       candidate.streak < kRunsToEvict)) {
    return false;
  }
  const bool on_credit = cache_state.plans < kPlansOnCredit && !cache_state.victim_last_used;
  return on_credit || candidate.eager_time >= plan_cost_ / 2;
}

void PlanAdmissionPolicy::note_plan(const std::string& key, Duration took) {
  candidates_.erase(key);
  retired_.erase(key);
  plan_cost_ = took;
}

void PlanAdmissionPolicy::note_failure(const std::string& key) {
  Candidate& candidate = entry(key);
  candidate.runs = 0;
  candidate.failures = std::min(candidate.failures + 1, kMaxBackOff);
}

void PlanAdmissionPolicy::refuse(const std::string& key) { entry(key).refused = true; }

void PlanAdmissionPolicy::retire(const std::string& key) {
  retired_.insert(key);
  refuse(key);
}

std::size_t PlanAdmissionPolicy::waiting() const {
  return std::ranges::count_if(candidates_, [](const auto& item) { return !item.second.refused; });
}

namespace {

// One chance meeting of two callers is no reason to spend a lane's memory.
constexpr std::uint64_t kCrowdedBeforeGraph = 4;
// A plan is heavy if it has a tensor that outgrows the GPU's cache. Its kernels then fill the GPU,
// and more of them side by side only evict each other's data.
constexpr std::size_t kHeavyTensorBytes = std::size_t{64} << 20U;
constexpr unsigned kMaxLaneBackOff = 16;
// Compiling a plan takes the processor up to a minute, so all but the first few must earn it.
constexpr std::uint64_t kCompilationsOnCredit = 16;
constexpr std::uint64_t kUsesBeforeCompiling = 1000;

}  // namespace

bool PlanCache::is_full() const {
  return !plans_.empty() &&
         (plans_.size() >= limits_.plans || budget_.used() + plan_bytes_ > limits_.bytes);
}

bool PlanCache::wants_next_tier(const Plan& plan) const {
  if (plan.tier.is_final()) return false;
  if (plan.tier.compilation) return plan.tier.compilation->is_done();
  if (compilations_ >= kCompilationsOnCredit && plan.uses < kUsesBeforeCompiling) return false;
  const auto latest = by_key_.find(latest_compiled_key_);
  if (latest == by_key_.end() || !latest->second->tier.compilation) return true;
  return latest->second->tier.compilation->is_done();
}

bool PlanCache::is_complete(const Plan& plan) const {
  std::size_t graphs = 0;
  bool heavy = false;
  for (const auto& graph : plan.graphs) {
    graphs += graph ? 1 : 0;
    heavy |= graph && graph->memory.largest_bytes() >= kHeavyTensorBytes;
  }
  return graphs >= (heavy ? limits_.lanes_for_heavy_plans : limits_.lanes);
}

bool PlanCache::is_complete(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(key);
  return found != by_key_.end() && is_complete(*found->second);
}

bool PlanCache::has_room_for_graph() const { return budget_.used() < limits_.bytes; }

PlanAdmissionPolicy::CacheState PlanCache::cache_state() const {
  PlanAdmissionPolicy::CacheState cache_state{.plans = plans_.size(), .now = now_};
  if (is_full()) cache_state.victim_last_used = plans_.back().last_used;
  return cache_state;
}

PlanCache::Choice PlanCache::choose(const std::string& key, ForcedLane* forced) {
  const std::lock_guard lock(mutex_);
  ++now_;
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return {LaneLease(), candidates_.should_capture(key, cache_state())};
  plans_.splice(plans_.begin(), plans_, found->second);
  Plan& plan = plans_.front();
  plan.last_used = now_;
  ++plan.uses;
  const bool has_had_compilation = plan.tier.compilation || plan.tier.is_final();
  if (forced != nullptr && forced->index < plan.graphs.size() && plan.graphs[forced->index]) {
    forced->reached = true;
    return {LaneLease(plan.graphs[forced->index]), false, false, has_had_compilation};
  }

  // The lowest lane wins a tie, so that a lone caller needs only one.
  const auto load = [](const auto& graph) { return graph ? graph->lane.load.load() : INT_MAX; };
  const auto& best = *std::ranges::min_element(plan.graphs, {}, load);
  if (!best) return {LaneLease(), false, wants_next_tier(plan), has_had_compilation};
  const bool wants_graph = load(best) > 0 && !is_complete(plan) &&
                           ++plan.crowded >= kCrowdedBeforeGraph << (2 * plan.failures) &&
                           has_room_for_graph();
  return {LaneLease(best), wants_graph, wants_next_tier(plan), has_had_compilation};
}

void PlanCache::note_eager_run(const std::string& key, PlanAdmissionPolicy::Duration took) {
  const std::lock_guard lock(mutex_);
  if (!by_key_.contains(key)) candidates_.note_eager_run(key, took, cache_state());
}

std::vector<std::shared_ptr<const CapturedGraph>> PlanCache::graphs_of(
    const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(key);
  if (found != by_key_.end()) return found->second->graphs;
  return std::vector<std::shared_ptr<const CapturedGraph>>(limits_.lanes);
}

bool PlanCache::evict_if_full() {
  std::list<Plan> dropped;  // Destroyed after the lock is released: that waits for the GPU.
  std::unique_lock lock(mutex_);
  if (!is_full()) return false;
  by_key_.erase(plans_.back().key);
  dropped.splice(dropped.end(), plans_, std::prev(plans_.end()));
  ++evicted_;
  lock.unlock();
  write_log(LogLevel::info, "Evicted the plan for {}, to make room.", dropped.front().inputs);
  return true;
}

void PlanCache::evict_all() {
  std::list<Plan> dropped;
  std::unique_lock lock(mutex_);
  by_key_.clear();
  dropped.swap(plans_);
  evicted_ += dropped.size();
  lock.unlock();
  if (dropped.empty()) return;
  write_log(LogLevel::info, "Evicted all {} plan(s), to free memory.", dropped.size());
}

std::optional<std::string> PlanCache::retire(const std::string& key) {
  std::list<Plan> dropped;
  const std::lock_guard lock(mutex_);
  candidates_.retire(key);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return std::nullopt;
  dropped.splice(dropped.end(), plans_, found->second);
  by_key_.erase(found);
  return dropped.front().inputs;
}

void PlanCache::add(const std::string& key, std::string inputs, std::size_t lane,
                    std::shared_ptr<const CapturedGraph> captured, Cost cost) {
  const std::lock_guard lock(mutex_);
  auto found = by_key_.find(key);
  if (found == by_key_.end()) {
    plans_.push_front({.key = key,
                       .inputs = std::move(inputs),
                       .graphs = std::vector<std::shared_ptr<const CapturedGraph>>(limits_.lanes),
                       .last_used = now_});
    found = by_key_.emplace(plans_.front().key, plans_.begin()).first;
    candidates_.note_plan(key, cost.time);
    plan_bytes_ = cost.bytes;
  }
  found->second->graphs[lane] = std::move(captured);
  found->second->crowded = 0;
}

void PlanCache::note_failure(const std::string& key, bool for_good) {
  const std::lock_guard lock(mutex_);
  if (const auto found = by_key_.find(key); found != by_key_.end()) {
    Plan& plan = *found->second;
    plan.crowded = 0;
    plan.failures = for_good ? kMaxLaneBackOff : std::min(plan.failures + 1, kMaxLaneBackOff);
  } else if (for_good) {
    candidates_.refuse(key);
  } else {
    candidates_.note_failure(key);
  }
}

std::optional<PlanCache::Tier> PlanCache::tier_of(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(key);
  return found != by_key_.end() ? std::optional(found->second->tier) : std::nullopt;
}

void PlanCache::set_tier(const std::string& key, Tier tier, std::size_t lane,
                         std::shared_ptr<const CapturedGraph> graph) {
  // What is replaced goes after the lock is released, since that waits for the GPU.
  std::vector<std::shared_ptr<const CapturedGraph>> graphs(limits_.lanes);
  const std::lock_guard lock(mutex_);
  Plan& plan = *by_key_.at(key);
  if (tier.compilation && !plan.tier.compilation) {
    ++compilations_;
    latest_compiled_key_ = key;
  }
  std::swap(plan.tier, tier);
  if (!graph) return;
  for (const auto& old : plan.graphs) plan.earlier_replays += old ? old->requests.get() : 0;
  graphs[lane] = std::move(graph);
  std::swap(plan.graphs, graphs);
  plan.failures = 0;
}

std::shared_ptr<Compilation> PlanCache::latest_compilation() const {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(latest_compiled_key_);
  return found != by_key_.end() ? found->second->tier.compilation : nullptr;
}

std::shared_future<void> PlanCache::running_compilation() const {
  const auto latest = latest_compilation();
  return latest && !latest->is_done() ? latest->ended() : std::shared_future<void>();
}

bool PlanCache::is_retired(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  return candidates_.is_retired(key);
}

std::size_t PlanCache::size() const {
  const std::lock_guard lock(mutex_);
  return plans_.size();
}

std::uint64_t PlanCache::evicted() const {
  const std::lock_guard lock(mutex_);
  return evicted_;
}

std::size_t PlanCache::waiting() const {
  const std::lock_guard lock(mutex_);
  return candidates_.waiting();
}

std::vector<PlanReport> PlanCache::describe(bool sealed) const {
  const std::lock_guard lock(mutex_);
  std::vector<PlanReport> reports;
  for (const Plan& plan : plans_) {
    PlanReport& report = reports.emplace_back();
    report.inputs = plan.inputs;
    report.sealed = sealed;
    report.tier =
        std::ranges::count(plan.graphs, nullptr) < std::ssize(plan.graphs) ? "captured" : "eager";
    report.not_compiled_reason = plan.tier.not_compiled_reason;
    if (plan.tier.is_compiled) plan.tier.compilation->describe(report);
    report.replays = plan.earlier_replays;
    for (const auto& captured : plan.graphs) {
      if (!captured) continue;
      ++report.graphs;
      report.replays += captured->requests.get();
      report.graph_nodes = captured->graph->contents().nodes;
    }
  }
  return reports;
}

}  // namespace ortlane
