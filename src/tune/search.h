#pragma once

#include <functional>
#include <span>

#include "tune/candidates.h"
#include "tune/trial.h"

namespace ortlane::tune {

/// Runs a trial, and calls `should_continue` ten times a second. Returns nothing if that ended the
/// trial.
using RunTrial = std::function<std::optional<TrialOutcome>(
    const Trial&, const std::function<bool()>& should_continue)>;

struct SearchResult {
  TuningReport report;   ///< Without `inputs`.
  bool stopped = false;  ///< The progress callback ended the search.
  bool out_of_time = false;
};

/// Times the defaults, and then compares each candidate with the best settings so far. Throws if
/// the defaults themselves fail. `trial` has the model, its options and the samples.
SearchResult search(Trial trial, std::span<const Candidate> candidates, const TuneOptions& options,
                    const RunTrial& run,
                    const std::function<Clock::time_point()>& now = &Clock::now);

}  // namespace ortlane::tune
