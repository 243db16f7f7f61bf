#pragma once

// Like `benchmark_calls`, for contenders that differ in their callers, keep state, or have calls in
// flight.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "answer_key.h"
#include "core/benchmark.h"
#include "setup.h"

namespace ortlane {

struct Entrant {
  std::string name;
  int callers = 1;
  std::size_t rows = 1;  ///< In each call.
  /// Makes one caller's calls and checks them: at least one, then while there is time left.
  std::function<void(ThreadSamples&, Check)> drive;
  std::optional<Model> model{};  ///< Whose statistics to follow.
};

struct Score {
  BenchResult timing;
  double rows_per_second = 0;
  // These are from the model's statistics, while it was timed.
  double mean_batch = 0;
  std::uint64_t eager_runs = 0;
  double bytes_uploaded = 0;  ///< For each row.
  double bytes_downloaded = 0;
};

/// Warms each entrant up, checking whole rows, then times each for `time` in alternating rounds.
std::vector<Score> contest(const std::vector<Entrant>& entrants, Seconds time);

/// `entrant` with whichever number of callers is fastest in a short trial.
Entrant at_its_best(Entrant entrant, const std::vector<int>& callers, Seconds time);

inline double ratio(const Score& rival, const Score& ours) {
  return ours.rows_per_second / rival.rows_per_second;
}

/// Prints results as they come, and remembers wrong answers. A missed target is only printed.
class Table {
 public:
  /// A `target` of 0 is none.
  void row(const std::string& name, const Score& rival, const Score& ours, double target);
  /// Prints a heading, unless it is the one in force.
  void head(std::string_view heading);
  void check(const std::string& name, const std::string& call_case, bool correct);
  /// For a target that is not a ratio of times.
  static void fact(const std::string& text, bool met);

  bool all_correct() const { return all_correct_; }

 private:
  std::string heading_;
  bool all_correct_ = true;
};

}  // namespace ortlane
