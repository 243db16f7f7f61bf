#include "tune/search.h"

#include <algorithm>

#include "core/text.h"

namespace ortlane::tune {
namespace {

// Two copies of one model differ by about a per cent, through where their memory lies.
constexpr double kMinSpeedup = 1.03;
// By chance alone, a candidate wins 13 of 15 rounds once in 270 trials.
constexpr double kMinShareOfRoundsWon = 0.85;
// A trial counts as hung after a sixth of the budget, or four times the first trial's time if
// longer.
constexpr int kTrialLimitsInBudget = 6;
constexpr int kMaxSlowdown = 4;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

/// The candidate's speedup, if it is beyond noise.
std::optional<double> clear_speedup(const TrialOutcome& outcome) {
  std::vector<double> ratios;
  for (std::size_t round = 0; round < outcome.candidate_seconds.size(); ++round) {
    ratios.push_back(outcome.best_seconds.at(round) / outcome.candidate_seconds[round]);
  }
  const auto won = std::ranges::count_if(ratios, [](double ratio) { return ratio > 1; });
  const bool steady =
      static_cast<double>(won) >= kMinShareOfRoundsWon * static_cast<double>(ratios.size());
  const double speedup = median(ratios);
  return steady && speedup >= kMinSpeedup ? std::optional(speedup) : std::nullopt;
}

double seconds_in(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

class Search {
 public:
  Search(Trial trial, std::span<const Candidate> candidates, const TuneOptions& options,
         const RunTrial& run, const std::function<Clock::time_point()>& now)
      : trial_(std::move(trial)),
        candidates_(candidates),
        options_(options),
        run_(run),
        now_(now) {}

  SearchResult run() && {
    time_defaults();
    for (const Candidate& candidate : candidates_) {
      if (result_.stopped) break;
      result_.report.trials.push_back(try_candidate(candidate));
    }
    result_.report.settings = trial_.best;
    for (const auto& [callers, speedup] : speedups_) {
      result_.report.speedup = std::max(result_.report.speedup, speedup);
    }
    return std::move(result_);
  }

 private:
  Clock::duration elapsed() const { return now_() - start_; }

  /// A trial that is cut short has the error `timeout` or `cancelled`.
  TrialOutcome run_trial(const std::string& label) {
    const auto left = options_.budget - elapsed();
    const Clock::duration begin = elapsed();
    const TuneProgress progress{label, static_cast<int>(result_.report.trials.size()),
                                static_cast<int>(candidates_.size()) + 1};
    const auto should_continue = [&] {
      result_.stopped = options_.progress && !options_.progress(progress);
      return !result_.stopped && elapsed() - begin < std::min(left, trial_time_limit_);
    };
    if (auto outcome = should_continue() ? run_(trial_, should_continue) : std::nullopt)
      return std::move(*outcome);
    if (result_.stopped) return {TrialError{ErrorCode::cancelled, "The search was stopped."}};
    result_.out_of_time = left <= trial_time_limit_;
    if (result_.out_of_time) return {TrialError{ErrorCode::timeout, "The budget ran out."}};
    return {TrialError{ErrorCode::timeout, format("It hung, and was killed after {:.1f} s.",
                                                  seconds_in(trial_time_limit_))}};
  }

  void time_defaults() {
    const std::string label = describe_settings({});
    trial_.callers = usual_callers(trial_.options);
    TrialOutcome outcome = run_trial(label);
    if (result_.stopped) return;
    if (outcome.error && outcome.error->code == ErrorCode::timeout) {
      fail(ErrorCode::timeout,
           "The budget of {:g} s ran out before the defaults were timed. Give tuning more time.",
           seconds_in(options_.budget));
    }
    if (const auto& failure = outcome.error) {
      throw Error(failure->code, "The model cannot be tuned. " + failure->message,
                  failure->ort_status);
    }
    trial_.samples = std::move(outcome.samples);
    trial_time_limit_ = std::max(options_.budget / kTrialLimitsInBudget, kMaxSlowdown * elapsed());
    result_.report.trials.push_back({label, median(outcome.best_seconds), {}});
  }

  TuningTrial try_candidate(const Candidate& candidate) {
    std::string label = describe_settings(candidate.settings);
    if (candidate.callers != usual_callers(trial_.options)) {
      label += format(" ({} callers)", candidate.callers.back());
    }
    trial_.callers = candidate.callers;
    trial_.candidate = merged(trial_.best, candidate.settings);
    // A candidate must win twice, in two processes. The second speedup is not biased by selection.
    for (int wins = 0;; ++wins) {
      const TrialOutcome outcome = run_trial(label);
      if (outcome.error) return {label, 0, outcome.error->message};
      const auto speedup = clear_speedup(outcome);
      if (speedup && wins == 0) continue;
      if (speedup) {
        trial_.best = *trial_.candidate;
        speedups_.try_emplace(candidate.callers, 1).first->second *= *speedup;
      }
      return {label, median(outcome.candidate_seconds), {}};
    }
  }

  Trial trial_;
  std::span<const Candidate> candidates_;
  const TuneOptions& options_;
  const RunTrial& run_;
  const std::function<Clock::time_point()>& now_;
  Clock::time_point start_ = now_();
  Clock::duration trial_time_limit_ = Clock::duration::max();  ///< For each trial.
  /// Gains under different numbers of callers do not multiply.
  std::map<std::vector<int>, double> speedups_;
  SearchResult result_;
};

}  // namespace

SearchResult search(Trial trial, std::span<const Candidate> candidates, const TuneOptions& options,
                    const RunTrial& run, const std::function<Clock::time_point()>& now) {
  return Search(std::move(trial), candidates, options, run, now).run();
}

}  // namespace ortlane::tune
