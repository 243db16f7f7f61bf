#pragma once

#include <vector>

#include "rewrite/fact.h"

namespace ortlane::rewrite {

/// One fact for each of the node's outputs. For an operator without a rule they say nothing.
std::vector<Fact> infer_outputs(const Node& node, Facts& facts);

}  // namespace ortlane::rewrite
