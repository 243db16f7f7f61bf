#pragma once

#include <chrono>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "exec/compiled_stage.h"
#include "exec/graph_capture.h"
#include "exec/stage.h"

namespace ortlane {

/// Why this request cannot go through a graph, though others to the stage may. Or empty.
std::string find_request_blocker(const Stage& stage, const Request& request);

/// Equal for exactly the requests that one graph can serve: the feeds given, their shapes, the
/// values of those read on the host, and the outputs asked for.
std::string plan_key(const Stage& stage, const Request& request);
/// The same without the sizes that a plan for a range may read at run time: those above 1.
std::string family_key(const Stage& stage, const Request& request);

/// Decides when a shape that runs eagerly is frequent enough to get a plan. It reads no clock and
/// takes no lock.
class PlanAdmissionPolicy {
 public:
  using Duration = std::chrono::nanoseconds;

  /// The plans as they stand. Times are counted in requests.
  struct CacheState {
    std::size_t plans = 0;
    std::uint64_t now = 0;
    /// When there is no room: the last use of the plan that would have to go.
    std::optional<std::uint64_t> victim_last_used{};
  };

  void note_eager_run(const std::string& key, Duration took, const CacheState& cache_state);
  bool should_capture(const std::string& key, const CacheState& cache_state) const;

  void note_plan(const std::string& key, Duration took);
  /// The next attempt needs several times as many calls.
  void note_failure(const std::string& key);
  void refuse(const std::string& key);
  /// A refusal that is remembered however many other shapes come.
  void retire(const std::string& key);

  bool is_retired(const std::string& key) const { return retired_.contains(key); }
  /// Shapes that have run and may yet get a plan.
  std::size_t waiting() const;

 private:
  struct Candidate {
    std::uint64_t runs = 0;
    Duration eager_time{};
    std::uint64_t streak = 0;  ///< Runs since `streak_start`, during which the victim was not used.
    std::uint64_t streak_start = 0;
    unsigned failures = 0;
    bool refused = false;
  };

  Candidate& entry(const std::string& key);

  std::unordered_map<std::string, Candidate> candidates_;
  std::unordered_set<std::string> retired_;
  Duration plan_cost_{};
};

/// A place on a lane, for as long as a request uses that lane's graph.
class LaneLease {
 public:
  LaneLease() = default;
  explicit LaneLease(std::shared_ptr<const CapturedGraph> captured)
      : captured_(std::move(captured)) {
    ++captured_->lane.load;
  }
  LaneLease(LaneLease&& other) noexcept = default;
  LaneLease& operator=(LaneLease&& other) noexcept {
    captured_.swap(other.captured_);
    return *this;
  }
  ~LaneLease() {
    if (captured_) --captured_->lane.load;
  }

  /// Null if the shape has no plan.
  const CapturedGraph* graph() const { return captured_.get(); }

 private:
  std::shared_ptr<const CapturedGraph> captured_;
};

/// A model's plans, in the order of their use, and the shapes that wait for one.
class PlanCache {
 public:
  struct Limits {
    std::size_t lanes = 0;
    std::size_t lanes_for_heavy_plans = 0;
    std::size_t plans = 0;
    std::size_t bytes = 0;  ///< No plan or graph is added that would take the budget past this.
  };

  struct Choice {
    LaneLease lease;
    /// The shape should get a plan, or its plan a graph on another lane.
    bool wants_graph = false;
    /// The plan should begin to compile, or has compiled and should change to its new kernels.
    bool wants_next_tier = false;
    bool has_had_compilation = false;  ///< It may be running, or have failed.
  };

  /// How far a plan has come towards compiled kernels.
  struct Tier {
    std::shared_ptr<Compilation> compilation{};
    bool is_compiled = false;
    std::string not_compiled_reason{};

    bool is_final() const { return is_compiled || !not_compiled_reason.empty(); }
  };

  PlanCache(const MemoryBudget& budget, Limits limits) : budget_(budget), limits_(limits) {}

  /// Leases the least busy lane that has a graph for `key`, or else the one that `forced` names.
  Choice choose(const std::string& key, ForcedLane* forced);
  void note_eager_run(const std::string& key, PlanAdmissionPolicy::Duration took);

  /// One for each lane, null where it has no graph.
  std::vector<std::shared_ptr<const CapturedGraph>> graphs_of(const std::string& key) const;
  /// Whether the plan is on as many lanes as it should be.
  bool is_complete(const std::string& key) const;
  bool has_room_for_graph() const;
  /// Drops the least recently used plan, if there is no room for another. Returns whether it did.
  bool evict_if_full();
  void evict_all();
  /// Drops the plan and refuses its shape. Returns its inputs, if it was still there.
  std::optional<std::string> retire(const std::string& key);

  struct Cost {
    PlanAdmissionPolicy::Duration time{};
    std::size_t bytes = 0;
  };
  void add(const std::string& key, std::string inputs, std::size_t lane,
           std::shared_ptr<const CapturedGraph> captured, Cost cost);
  void note_failure(const std::string& key, bool for_good);

  /// Empty if the shape has no plan.
  std::optional<Tier> tier_of(const std::string& key) const;
  /// With a `graph`, the plan's others are dropped.
  void set_tier(const std::string& key, Tier tier, std::size_t lane = 0,
                std::shared_ptr<const CapturedGraph> graph = nullptr);
  /// The latest that has begun, if its plan is still there.
  std::shared_ptr<Compilation> latest_compilation() const;
  /// The end of the compilation that is running. Not valid if none is.
  std::shared_future<void> running_compilation() const;

  bool is_retired(const std::string& key) const;

  std::size_t size() const;
  std::uint64_t evicted() const;
  std::size_t waiting() const;
  /// `sealed` is said of the plans that are not compiled.
  std::vector<PlanReport> describe(bool sealed) const;

 private:
  struct Plan {
    std::string key;
    std::string inputs;
    std::vector<std::shared_ptr<const CapturedGraph>> graphs;
    std::uint64_t last_used = 0;
    std::uint64_t crowded = 0;  ///< Times that all its lanes were busy, since its last graph.
    unsigned failures = 0;
    std::uint64_t uses = 0;
    std::uint64_t earlier_replays = 0;  ///< Of the graphs that compiled ones have replaced.
    Tier tier{};
  };

  bool wants_next_tier(const Plan& plan) const;
  bool is_complete(const Plan& plan) const;
  bool is_full() const;
  PlanAdmissionPolicy::CacheState cache_state() const;

  const MemoryBudget& budget_;
  Limits limits_;
  mutable std::mutex mutex_;
  std::list<Plan> plans_;  ///< The most recently used first.
  std::unordered_map<std::string_view, std::list<Plan>::iterator> by_key_;
  PlanAdmissionPolicy candidates_;
  std::uint64_t now_ = 0;
  std::uint64_t evicted_ = 0;
  std::uint64_t compilations_ = 0;
  std::string latest_compiled_key_;
  std::size_t plan_bytes_ = 0;  ///< What the latest plan took.
};

}  // namespace ortlane
