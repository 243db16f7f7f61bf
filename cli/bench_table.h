#pragma once

#include <string>
#include <vector>

#include "console.h"
#include "tools/race.h"

namespace ortlane {

/// The timings for one size of call and one number of callers.
struct Heat {
  double rows = 1;                   ///< In a call, on average.
  std::vector<BenchResult> timings;  ///< The plain rival's is first and ours is last.

  bool checked() const { return timings.front().correct; }
  bool wrong() const { return checked() && !timings.back().correct; }
};

std::string table_heading();
std::string table_lines(const Heat& heat);
/// An object for each line.
Json table_as_json(const std::vector<Heat>& heats);

}  // namespace ortlane
