#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rows/step.h"

namespace ortlane::rows {

/// The rule of an operator, named as in `Node::op`, or null.
Rule find_rule(std::string_view op);

struct RuleEntry {
  std::string_view ops;  ///< With spaces between. "ms." and "ml." abbreviate those two domains.
  Rule rule;
};

/// Those of `RuleEntry::ops`, named as in `Node::op`.
std::vector<std::string> operator_names(std::string_view ops);

using RuleTable = std::span<const RuleEntry>;

RuleTable attention_rules();
RuleTable elementwise_rules();
RuleTable indexing_rules();
RuleTable product_rules();
RuleTable reduction_rules();
RuleTable reshaping_rules();
RuleTable source_rules();
RuleTable spatial_rules();

/// The shape of an input that is a list of samples, each of which the node treats as a whole.
inline const Sizes& samples(Step& step, std::size_t input) {
  const Sizes& shape = step.shape(input);
  step.across(part(shape, 1));
  return shape;
}

}  // namespace ortlane::rows
