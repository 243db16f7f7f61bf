#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/layout.h"
#include "exec/runner.h"
#include "exec/stage_graph.h"
#include "ortlane/options.h"

namespace ortlane {

/// Finds the rows of each port, and shows from the graphs and by trial runs of `runner` that no
/// row's answer depends on another. Throws `unsupported`, naming the node or output, if it cannot.
/// It follows `options.batch_axis` and `options.assume_independent_rows`.
RowLayout find_row_layout(const StageGraph& stage_graph, Runner& runner, const Options& options,
                          std::vector<std::string>& notices);

/// The axes alone, as well as the graphs and `options.batch_axis` tell, with no proof and no run.
/// Empty if no input can have rows.
std::optional<RowLayout> guess_row_layout(const StageGraph& stage_graph, const Options& options);

/// For each output, the axis whose size is that of the feeds on `feed_axes`, if any. It follows the
/// graphs, and where those do not tell, the names that the ports declare. Rows may still mix.
std::vector<std::optional<int>> find_output_axes(const StageGraph& stage_graph,
                                                 std::vector<std::optional<int>> feed_axes);

/// Finds the axes of each dimension in `options.pad`, and shows from the graphs for which calls
/// padding them changes no answer. Throws `unsupported`, naming the node or output, if it cannot
/// and `options.assume_exact_padding` is not set. Throws `invalid_argument` for a dimension that no
/// input has, or that is the batch axis of `rows`.
std::vector<PaddedDimension> find_padded_dimensions(const StageGraph& stage_graph,
                                                    const Options& options, const RowLayout* rows,
                                                    std::vector<std::string>& notices);

}  // namespace ortlane
