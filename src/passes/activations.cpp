#include <cmath>

#include "passes/passes.h"

namespace ortlane::passes {
namespace {

/// x, if `value` is clip(x + 3, 0, 6) and has no other use. Else none.
ValueId ramp_of(const ModelEditor& graph, ValueId value) {
  const Node* clip = graph.producer(value, "Clip");
  if (clip == nullptr || !graph.has_single_use(value)) return {};
  const auto bound = [&](std::string_view name, std::size_t input) {
    return !clip->input(input) ? clip->number(name, NAN) : graph[clip->input(input)].number;
  };
  const auto sum = with_number(graph, graph.producer(clip->input(0), "Add"));
  if (!sum || graph[sum->constant].number != 3 || bound("min", 1) != 0 || bound("max", 2) != 6) {
    return {};
  }
  return is_fusable(graph[sum->value].dtype) && graph[sum->value].rank() > 0 ? sum->value
                                                                             : ValueId{};
}

bool replace_hard_sigmoid(ModelEditor& graph, const Node& last) {
  const auto scaled = last.is("Div Mul") ? with_number(graph, &last) : std::nullopt;
  if (!scaled || (last.is("Div") && scaled->value != last.input(0))) return false;
  const double number = *graph[scaled->constant].number;
  if (!is_nearly(last.is("Div") ? number / 6 : number * 6, 1, graph[scaled->constant].dtype)) {
    return false;
  }
  const Attributes slope{float_attribute("alpha", 1.0 / 6)};
  if (const ValueId x = ramp_of(graph, scaled->value)) {
    graph.define({last.output()}, "HardSigmoid", {x}, slope);
    return true;
  }
  const Node* product = graph.producer(scaled->value, "Mul");
  for (std::size_t side = 0; product != nullptr && side < 2; ++side) {
    const ValueId x = ramp_of(graph, product->input(side));
    if (!x || !graph.has_single_use(product->output())) continue;
    graph.define({last.output()}, "Mul",
                 {product->input(1 - side), graph.compute("HardSigmoid", {x}, slope)});
    return true;
  }
  return false;
}

}  // namespace

/// clip(x + 3, 0, 6) / 6 becomes HardSigmoid: one kernel for three. That is how MobileNets are
/// exported, often with the division after the product that makes it a hard swish.
int fuse_hard_sigmoid(ModelEditor& graph) {
  return graph.rewrite_nodes([&](const Node& node) { return replace_hard_sigmoid(graph, node); });
}

}  // namespace ortlane::passes
