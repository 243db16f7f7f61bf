#pragma once

// Like `benchmark_calls`, for cases that differ in their callers, keep state, or have calls in
// flight.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/benchmark.h"
#include "expected_outputs.h"
#include "setup.h"

namespace ortlane {

struct ThroughputCase {
  std::string name;
  int callers = 1;
  std::size_t rows = 1;  ///< In each call.
  /// Makes one caller's calls and checks them: at least one, then while there is time left.
  std::function<void(ThreadSamples&, Coverage)> drive;
  std::optional<Model> model{};  ///< The model whose statistics to record.
};

struct Throughput {
  BenchResult timing;
  double rows_per_second = 0;
  // The members below come from the model's statistics over the timed rounds.
  double mean_batch = 0;
  std::uint64_t eager_runs = 0;
  double bytes_uploaded = 0;  ///< For each row.
  double bytes_downloaded = 0;
};

/// Warms each case up, checking whole rows, then times each for `time` in alternating rounds.
std::vector<Throughput> benchmark_throughput(const std::vector<ThroughputCase>& cases,
                                             Seconds time);

/// `bench_case` with whichever number of callers is fastest in a short trial.
ThroughputCase with_best_callers(ThroughputCase bench_case, const std::vector<int>& callers,
                                 Seconds time);

/// On a GPU, runs the case until its plans have been compiled for two seconds, or for a minute.
void wait_for_plans(const Setup& setup, const ThroughputCase& bench_case);

inline double ratio(const Throughput& baseline, const Throughput& ours) {
  return ours.rows_per_second / baseline.rows_per_second;
}

/// Prints results as they come, and remembers wrong answers. A missed target is only printed.
class Table {
 public:
  /// A `target` of 0 is none.
  void row(const std::string& name, const Throughput& baseline, const Throughput& ours,
           double target);
  /// Prints a heading, unless it is the one in force.
  void head(std::string_view heading);
  void check(const std::string& name, const std::string& case_name, bool correct);
  /// For a target that is not a ratio of times.
  static void fact(const std::string& text, bool met);

  bool all_correct() const { return all_correct_; }

 private:
  std::string heading_;
  bool all_correct_ = true;
};

}  // namespace ortlane
