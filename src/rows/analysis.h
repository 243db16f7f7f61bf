#pragma once

#include <optional>
#include <string>

#include "rows/trace_circuit.h"

namespace ortlane::rows {

/// Where the graphs say that the rows are.
struct Analysis {
  Axes feeds;
  Trace trace;
  /// A clause that says why the listed outputs are not shown independent. Empty if they are.
  std::string objection;
};

/// Looks for axes of the feeds under which rows are independent, and failing that gives the
/// likeliest. Empty if no feed can have rows. `options.batch_axis` must have been checked.
std::optional<Analysis> analyse(const StageGraph& stage_graph, const Options& options);

}  // namespace ortlane::rows
