#pragma once

// The results of `ortlane bench` as a table, as JSON and as a plot.

#include <string>
#include <string_view>
#include <vector>

#include "console.h"
#include "tools/bench.h"

namespace ortlane {

/// The timings for one size of call and one number of callers.
struct CaseResults {
  double rows = 1;                   ///< In a call, on average.
  std::vector<BenchResult> timings;  ///< The plain baseline's is first and ours is last.

  bool checked() const { return timings.front().correct; }
  bool wrong() const { return checked() && !timings.back().correct; }
};

std::string table_heading();
std::string table_lines(const CaseResults& results);
/// An object for each line.
Json table_as_json(const std::vector<CaseResults>& all_results);

/// An SVG file of latency against throughput, with a point for each line of the table. `title` may
/// hold any bytes.
std::string plot_as_svg(const std::vector<CaseResults>& all_results, std::string_view title);

}  // namespace ortlane
