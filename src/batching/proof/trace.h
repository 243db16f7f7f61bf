#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/batch_checker.h"
#include "exec/stage_graph.h"

namespace ortlane::proof {

using ir::SymDim;
using ir::SymShape;
using ir::ValueInfo;

/// For each of some ports, the axis of its rows, if it has any.
using Axes = std::vector<std::optional<int>>;

struct BatchTrace {
  std::vector<ValueInfo> outputs;  ///< For each of the signature's.
  std::int64_t fixed_rows = 0;     ///< The size that a port on the rows' way declares for them.
  std::vector<SizeCondition> conditions{};
};

/// What follows for the outputs if the feeds have their rows on these axes.
BatchTrace trace_stage_graph(const StageGraph& stage_graph, const Axes& feeds);
/// What follows for the outputs from what is known of each feed, as `checker` sees it.
BatchTrace trace_stage_graph(const StageGraph& stage_graph, std::vector<ValueInfo> feeds,
                             analysis::BatchChecker& checker);

}  // namespace ortlane::proof
