#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/counters.h"
#include "exec/graph_capture.h"
#include "exec/plan_cache.h"
#include "exec/runner.h"
#include "observe/telemetry.h"
#include "ortlane/report.h"

namespace ortlane {

/// The reasons for eager runs, for the report. It keeps the first few subjects.
class FallbackLog {
 public:
  /// Returns whether the subject has been added.
  bool note(const std::string& subject, const std::string& reason) {
    const std::lock_guard lock(mutex_);
    if (reasons_.size() >= kMaxSubjects && !reasons_.contains(subject)) return false;
    return reasons_.insert_or_assign(subject, reason).second;
  }

  void withdraw(const std::string& subject) {
    const std::lock_guard lock(mutex_);
    reasons_.erase(subject);
  }

  void append_to(std::vector<Fallback>& fallbacks) const {
    const std::lock_guard lock(mutex_);
    for (const auto& [subject, reason] : reasons_) fallbacks.push_back({subject, reason});
  }

 private:
  static constexpr std::size_t kMaxSubjects = 32;

  mutable std::mutex mutex_;
  std::map<std::string, std::string> reasons_;
};

/// Notes and logs that `subject` runs eagerly. Throws `unsupported` instead if graphs are required.
void note_fallback(FallbackLog& fallbacks, Graphs mode, const std::string& subject,
                   const std::string& reason);

/// The lanes on a GPU: those asked for, or else the default.
std::size_t lanes_for(const Options& options);

/// Makes a stage's plans, and finds each request its graph. A graph is made on the thread of the
/// request that needs it, one at a time, while other requests carry on.
class PlanManager {
 public:
  /// Throws if the options require graphs and the stage can have none.
  PlanManager(Stage& stage, DeviceContext& context, const Telemetry& telemetry,
              const Options& options);

  /// How one request is served.
  struct Route {
    LaneLease lease{};  ///< Empty for an eager run.
    std::string key{};  ///< Of the plan that serves it, or else of its shape if that may get one.
    /// Unless it is served by the best plan that it can have: its family of shapes, and the plan
    /// key of its range of sizes. Each may be empty.
    std::string family{};
    std::string range_key{};
    Shape sizes{};  ///< With a family: `all_sizes`, or the largest of several requests'.
  };

  /// Leases a lane that has a graph for the request, if any has. If a graph or a change of tier is
  /// due, it makes that first, unless another thread is making one.
  /// Under `max_batch`, only a request that was not stacked into a bucket may take a range's plan.
  Route route(const Request& request, bool is_unstacked = false);
  /// The same for requests of one `sharing_key`. Without a lease, they must run apart.
  Route route_together(Requests requests);
  /// After the requests have succeeded. Plans are made for what has cost enough time without them.
  void note_success(const Route& route, Clock::duration took);
  /// As those of `Runner`.
  bool serves_ranges() const { return ranges_compiled_ > 0 || (uses_ranges_ && !given_up_); }
  std::string sharing_key(const Request& request);
  /// Compiles the request's plan, and gives it a graph on every lane that fits. Returns false if it
  /// can have none.
  bool warm_up(const Request& request);
  /// Drops a plan that gave a wrong answer. Its shape gets no other, unless a caller asks for one.
  void retire(const std::string& key, const std::string& reason);

  void count(Stats& stats) const;
  void describe(Report& report) const;
  void trim(TrimOptions options);

 private:
  /// Whether a caller asked for the graph, and so should wait for it and hear of errors.
  enum class Urgency { when_convenient, now };

  /// The plan for a request's own shapes, or for a range of sizes that holds them.
  struct Wanted {
    const std::string& key;
    const Request& request;
    SizeRanges::Range range{};

    std::string inputs() const {
      return range ? range->describe(request) : describe_feeds(request);
    }
  };

  /// Whether a graph could serve the request. If not, the reason is noted.
  bool may_have_plan(const Request& request);
  /// Whether the plan has no graph until it is compiled.
  bool needs_compiling(const Wanted& plan) const {
    return plan.range || stage_.capture_rules().needs_compiling;
  }
  /// Sets the route's lease if a plan for a range serves the requests. Returns whether one does or
  /// is to come.
  bool route_by_range(Requests requests, const SizeRanges::Found& ranges, Route& route);
  PlanCache::Choice find(const Wanted& plan);
  /// Takes the step that `found` asks for, and returns the lease to use then.
  LaneLease improve(const Wanted& plan, PlanCache::Choice found);
  LaneLease build(const Wanted& plan, LaneLease found);
  LaneLease advance_tier(const Wanted& plan, LaneLease found);
  bool add_graph(const Wanted& plan, Urgency urgency);
  void try_add_graph(const Wanted& plan);
  void take_tier_step(const Wanted& plan);
  PlanCache::Tier begin_compiling(const Wanted& plan);
  void change_to_compiled(const Wanted& plan, PlanCache::Tier tier);
  /// `compiled` is the stage of a compiled plan, or null.
  std::shared_ptr<CaptureSession> capture_session_for(
      const std::shared_ptr<Stage>& compiled,
      const std::vector<std::shared_ptr<const CapturedGraph>>& graphs);
  std::size_t choose_lane(const std::vector<std::shared_ptr<const CapturedGraph>>& graphs);
  void note_failure(const Wanted& plan, const Error& failure);
  void fall_back(const std::string& subject, const std::string& reason);
  void trim_lanes();

  Stage& stage_;
  DeviceContext& context_;
  const Telemetry& telemetry_;
  Graphs mode_;
  std::string not_compiled_reason_;  ///< For a stage that has nothing to compile.
  FallbackLog fallbacks_;
  std::atomic<bool> given_up_ = false;
  std::int64_t max_batch_;
  std::atomic<bool> uses_ranges_;
  std::atomic<int> ranges_compiled_ = 0;
  /// It ends with a range that fails before any plan for several requests has been compiled.
  std::atomic<bool> shares_launches_;
  /// Once any range has failed, calls that are not steps are stacked again.
  std::atomic<bool> has_lost_a_range_ = false;
  SizeRanges ranges_;
  Counter captured_;
  Counter failed_;

  std::mutex planning_;  ///< Guards the lanes, the shared session and the counts below.
  std::vector<std::unique_ptr<Lane>> lanes_;
  /// The session that all plans share, unless they are sealed. It lives as long as their graphs.
  std::weak_ptr<CaptureSession> shared_capture_session_;
  int refusals_in_a_row_ = 0;
  bool has_compiled_for_several_ = false;
  int ranges_failed_ = 0;

  PlanCache plans_;  ///< After the lanes, because graphs must go first.
};

}  // namespace ortlane
