#pragma once

#include <map>
#include <string>

#include "rows/step.h"

namespace ortlane::rows {

using Facts = std::map<std::string, Fact, std::less<>>;

/// Follows the rows from `feeds` through a model, and returns what is known of every value of its
/// main graph. It advances `setting.order` by one for each node.
Facts trace_graph(const onnx::ModelGraph& model, Facts feeds, Step::Setting& setting);

}  // namespace ortlane::rows
