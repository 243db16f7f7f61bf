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

  /// The request's plan key, or an empty string if it can only run eagerly.
  std::string key_for(const Request& request);
  /// Leases a lane that has a graph for the request, if any has, and says whether to call `build`.
  PlanCache::Choice find(const std::string& key, const Request& request);
  /// Captures a graph for the request, which may open a session and runs the model twice, and
  /// leases a lane. If another thread is capturing, it returns `found`, the lease from `find`.
  LaneLease build(const std::string& key, const Request& request, LaneLease found);
  /// Begins to compile the request's plan, or gives the plan the kernels that have been compiled.
  /// Otherwise like `build`.
  LaneLease advance_tier(const std::string& key, const Request& request, LaneLease found);
  void note_eager_run(const std::string& key, Clock::duration took) {
    plans_.note_eager_run(key, took);
  }
  /// Compiles the request's plan, and gives it a graph on every lane that fits. Returns false if it
  /// can have none.
  bool warm_up(const std::string& key, const Request& request);
  /// Drops a plan that gave a wrong answer. Its shape gets no other, unless a caller asks for one.
  void retire(const std::string& key, const std::string& reason);

  void count(Stats& stats) const;
  void describe(Report& report) const;
  void trim(TrimOptions options);

 private:
  /// Whether a caller asked for the graph, and so should wait for it and hear of errors.
  enum class Urgency { when_convenient, now };

  bool add_graph(const std::string& key, const Request& request, Urgency urgency);
  void try_add_graph(const std::string& key, const Request& request);
  void take_tier_step(const std::string& key, const Request& request);
  PlanCache::Tier begin_compiling(const Request& request);
  void change_to_compiled(const std::string& key, const Request& request, PlanCache::Tier tier);
  /// `compiled` is the stage of a compiled plan, or null.
  std::shared_ptr<CaptureSession> capture_session_for(
      const std::shared_ptr<Stage>& compiled,
      const std::vector<std::shared_ptr<const CapturedGraph>>& graphs);
  std::size_t choose_lane(const std::vector<std::shared_ptr<const CapturedGraph>>& graphs);
  void note_failure(const std::string& key, const Request& request, const Error& failure);
  void fall_back(const std::string& subject, const std::string& reason);
  void trim_lanes();

  Stage& stage_;
  DeviceContext& context_;
  const Telemetry& telemetry_;
  Graphs mode_;
  std::string not_compiled_reason_;  ///< For a stage that has nothing to compile.
  FallbackLog fallbacks_;
  std::atomic<bool> given_up_ = false;
  Counter captured_;
  Counter failed_;

  std::mutex planning_;  ///< Guards the lanes, the shared session and the count of refusals.
  std::vector<std::unique_ptr<Lane>> lanes_;
  /// The session that all plans share, unless they are sealed. It lives as long as their graphs.
  std::weak_ptr<CaptureSession> shared_capture_session_;
  int refusals_in_a_row_ = 0;

  PlanCache plans_;  ///< After the lanes, because graphs must go first.
};

}  // namespace ortlane
