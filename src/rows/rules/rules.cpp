#include "rows/rules/rules.h"

#include <map>
#include <string>

namespace ortlane::rows {
namespace {

using RuleIndex = std::map<std::string, Rule, std::less<>>;

std::string spelled_out(std::string_view op) {
  if (op.starts_with("ms.")) return std::string("com.microsoft").append(op.substr(2));
  if (op.starts_with("ml.")) return std::string("ai.onnx.").append(op);
  return std::string(op);
}

RuleIndex index_rules() {
  RuleIndex index;
  for (const RuleTable table :
       {attention_rules(), elementwise_rules(), indexing_rules(), product_rules(),
        reduction_rules(), reshaping_rules(), source_rules(), spatial_rules()}) {
    for (const auto& [ops, rule] : table) {
      for (std::string& name : operator_names(ops)) index[std::move(name)] = rule;
    }
  }
  return index;
}

}  // namespace

std::vector<std::string> operator_names(std::string_view ops) {
  std::vector<std::string> names;
  for (std::size_t start = 0; start < ops.size();) {
    const std::string_view op = ops.substr(start, ops.find(' ', start) - start);
    names.push_back(spelled_out(op));
    start += op.size() + 1;
  }
  return names;
}

Rule find_rule(std::string_view op) {
  // Never destroyed, since another thread may be loading a model while the process exits.
  static const RuleIndex& index = *new RuleIndex(index_rules());
  const auto found = index.find(op);
  return found == index.end() ? nullptr : found->second;
}

}  // namespace ortlane::rows
