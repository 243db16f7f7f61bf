#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "exec/stage_graph.h"
#include "rows/step.h"

namespace ortlane::rows {

/// For each of some ports, the axis of its rows, if it has any.
using Axes = std::vector<std::optional<int>>;

struct Trace {
  std::vector<Fact> outputs;    ///< For each of the signature's.
  std::int64_t fixed_rows = 0;  ///< The size that a port on the rows' way declares for them.
};

/// What follows for the outputs if the feeds have their rows on these axes.
Trace trace_stage_graph(const StageGraph& stage_graph, const Axes& feeds);
/// The same from what is known of each feed, with a further pass over the nodes.
Trace trace_stage_graph(const StageGraph& stage_graph, std::vector<Fact> feeds, Pass* pass);

}  // namespace ortlane::rows
