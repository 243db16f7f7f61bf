#include "exec/candidates.h"

#include <algorithm>

namespace ortlane {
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
                                         const CacheState& standing) {
  Candidate& candidate = entry(key);
  ++candidate.runs;
  candidate.eager_time += took;
  if (standing.victim_last_used.value_or(0) >= candidate.streak_start) {
    candidate.streak = 0;
    candidate.streak_start = standing.now;
  }
  ++candidate.streak;
}

bool PlanAdmissionPolicy::should_capture(const std::string& key, const CacheState& standing) const {
  const auto found = candidates_.find(key);
  if (found == candidates_.end() || found->second.refused) return false;
  const Candidate& candidate = found->second;
  if (candidate.runs < kRunsBeforePlan << (2 * candidate.failures)) return false;
  if (standing.victim_last_used &&
      (*standing.victim_last_used >= candidate.streak_start || candidate.streak < kRunsToEvict)) {
    return false;
  }
  const bool on_credit = standing.plans < kPlansOnCredit && !standing.victim_last_used;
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

}  // namespace ortlane
