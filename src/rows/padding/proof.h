#pragma once

#include <string>
#include <vector>

#include "exec/stage_graph.h"
#include "ortlane/options.h"
#include "rows/fact.h"
#include "rows/layout.h"

namespace ortlane::rows::padding {

/// What the graphs show of padding one dimension.
struct Proof {
  std::vector<Fact> outputs;  ///< For each of the signature's. The batch size is the padded length.
  PaddingConditions conditions;
  /// A clause that says why a listed output is not shown to be exact. Empty if all are.
  std::string objection;
};

/// Looks for the weakest conditions on a call under which padding `dimension` changes no listed
/// output. It reads the sizes and the feeds' axes of `dimension`.
Proof prove(const StageGraph& stage_graph, const Options& options,
            const PaddedDimension& dimension);

/// The axes on which an output is as long as the padded length.
std::vector<int> axes_to_trim(const Fact& output);

}  // namespace ortlane::rows::padding
