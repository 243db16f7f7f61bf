#include "tune/search.h"

#include <algorithm>

#include "core/text.h"

namespace ortlane::tune {
namespace {

// Two copies of one model differ by about a per cent, through where their memory lies.
constexpr double kLeastSpeedup = 1.03;
// Of the rounds. By chance alone, 13 of 15 happens once in 270 trials.
constexpr double kLeastShareWon = 0.85;
// A hang may cost this part of the budget, unless the model is slow to load.
constexpr int kHangsInABudget = 6;
constexpr int kSlowdownOfAHang = 4;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

/// By how much the challenger is faster, if that is by more than noise.
std::optional<double> clear_speedup(const Outcome& outcome) {
  std::vector<double> ratios;
  for (std::size_t round = 0; round < outcome.challenger.size(); ++round) {
    ratios.push_back(outcome.incumbent.at(round) / outcome.challenger[round]);
  }
  const auto won = std::ranges::count_if(ratios, [](double ratio) { return ratio > 1; });
  const bool steady =
      static_cast<double>(won) >= kLeastShareWon * static_cast<double>(ratios.size());
  const double speedup = median(ratios);
  return steady && speedup >= kLeastSpeedup ? std::optional(speedup) : std::nullopt;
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

  Findings findings() && {
    time_defaults();
    for (const Candidate& candidate : candidates_) {
      if (found_.stopped) break;
      found_.report.trials.push_back(challenge(candidate));
    }
    found_.report.settings = trial_.incumbent;
    for (const auto& [callers, speedup] : speedups_) {
      found_.report.speedup = std::max(found_.report.speedup, speedup);
    }
    return std::move(found_);
  }

 private:
  Clock::duration elapsed() const { return now_() - start_; }

  /// One that is ended has a `timeout` or `cancelled` failure.
  Outcome attempt(const std::string& label) {
    const auto left = options_.budget - elapsed();
    const Clock::duration begin = elapsed();
    const TuneProgress progress{label, static_cast<int>(found_.report.trials.size()),
                                static_cast<int>(candidates_.size()) + 1};
    const auto go_on = [&] {
      found_.stopped = options_.progress && !options_.progress(progress);
      return !found_.stopped && elapsed() - begin < std::min(left, wait_limit_);
    };
    if (auto outcome = go_on() ? run_(trial_, go_on) : std::nullopt) return std::move(*outcome);
    if (found_.stopped) return {Failure{ErrorCode::cancelled, "The search was stopped."}};
    found_.out_of_time = left <= wait_limit_;
    if (found_.out_of_time) return {Failure{ErrorCode::timeout, "The budget ran out."}};
    return {Failure{ErrorCode::timeout,
                    format("It hung, and was killed after {:.1f} s.", seconds_in(wait_limit_))}};
  }

  void time_defaults() {
    const std::string label = describe_settings({});
    trial_.callers = usual_callers(trial_.options);
    Outcome outcome = attempt(label);
    if (found_.stopped) return;
    if (outcome.failure && outcome.failure->code == ErrorCode::timeout) {
      fail(ErrorCode::timeout,
           "The budget of {:g} s ran out before the defaults were timed. Give tuning more time.",
           seconds_in(options_.budget));
    }
    if (const auto& failure = outcome.failure) {
      throw Error(failure->code, "The model cannot be tuned. " + failure->message,
                  failure->ort_status);
    }
    trial_.samples = std::move(outcome.samples);
    wait_limit_ = std::max(options_.budget / kHangsInABudget, kSlowdownOfAHang * elapsed());
    found_.report.trials.push_back({label, median(outcome.incumbent), {}});
  }

  TuningTrial challenge(const Candidate& candidate) {
    std::string label = describe_settings(candidate.settings);
    if (candidate.callers != usual_callers(trial_.options)) {
      label += format(" ({} callers)", candidate.callers.back());
    }
    trial_.callers = candidate.callers;
    trial_.challenger = merged(trial_.incumbent, candidate.settings);
    // It must win again in another process, which also gives a figure that luck did not select.
    for (int wins = 0;; ++wins) {
      const Outcome outcome = attempt(label);
      if (outcome.failure) return {label, 0, outcome.failure->message};
      const auto speedup = clear_speedup(outcome);
      if (speedup && wins == 0) continue;
      if (speedup) {
        trial_.incumbent = *trial_.challenger;
        speedups_.try_emplace(candidate.callers, 1).first->second *= *speedup;
      }
      return {label, median(outcome.challenger), {}};
    }
  }

  Trial trial_;
  std::span<const Candidate> candidates_;
  const TuneOptions& options_;
  const RunTrial& run_;
  const std::function<Clock::time_point()>& now_;
  Clock::time_point start_ = now_();
  Clock::duration wait_limit_ = Clock::duration::max();  ///< With one trial.
  /// Gains under different numbers of callers do not multiply.
  std::map<std::vector<int>, double> speedups_;
  Findings found_;
};

}  // namespace

Findings search(Trial trial, std::span<const Candidate> candidates, const TuneOptions& options,
                const RunTrial& run, const std::function<Clock::time_point()>& now) {
  return Search(std::move(trial), candidates, options, run, now).findings();
}

}  // namespace ortlane::tune
