#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>

namespace ortlane {

/// Decides when a shape that runs eagerly has earned a plan. It reads no clock and takes no lock.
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

  void note_eager_run(const std::string& key, Duration took, const CacheState& standing);
  bool should_capture(const std::string& key, const CacheState& standing) const;

  void note_plan(const std::string& key, Duration took);
  /// The next attempt needs several times as many calls.
  void note_failure(const std::string& key);
  void refuse(const std::string& key);
  /// A refusal that is remembered however many other shapes come.
  void retire(const std::string& key);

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

}  // namespace ortlane
