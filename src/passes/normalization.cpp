#include "passes/passes.h"

namespace ortlane::passes {
namespace {

/// What `value` is the mean of, along the last axis. Else none.
ValueId averaged(const ModelEditor& graph, ValueId value) {
  const Node* mean = graph.producer(value, "ReduceMean");
  if (mean == nullptr || mean->integer("keepdims", 1) == 0) return {};
  const auto axes = graph.integers_of(*mean, "axes", 1);
  const std::int64_t last_axis = static_cast<std::int64_t>(graph[mean->input(0)].rank()) - 1;
  const bool last = axes == Integers{-1} || axes == Integers{last_axis};
  return last ? mean->input(0) : ValueId{};
}

/// x, if `value` is x - mean(x).
ValueId centred(const ModelEditor& graph, ValueId value) {
  const Node* sub = graph.producer(value, "Sub");
  return sub != nullptr && averaged(graph, sub->input(1)) == sub->input(0) ? sub->input(0)
                                                                           : ValueId{};
}

ValueId squared(const ModelEditor& graph, ValueId value) {
  const Node* node = graph.producer(value, "Mul Pow");
  if (node == nullptr) return {};
  const bool square =
      node->is("Pow") ? graph[node->input(1)].number == 2 : node->input(0) == node->input(1);
  return square ? node->input(0) : ValueId{};
}

bool replace_layer_norm(ModelEditor& graph, const Node& last) {
  const auto shifted = last.is("Add") ? with_row_constant(graph, &last) : std::nullopt;
  if (!shifted) return false;
  const auto scaled = with_row_constant(graph, graph.producer(shifted->value, "Mul"));
  const Node* div = scaled ? graph.producer(scaled->value, "Div") : nullptr;
  const Node* root = div != nullptr ? graph.producer(div->input(1), "Sqrt") : nullptr;
  if (root == nullptr) return false;
  const auto variance = with_number(graph, graph.producer(root->input(0), "Add"));
  const ValueId x = centred(graph, div->input(0));
  if (!variance || !is_fusable(graph[x].dtype)) return false;
  const double epsilon = *graph[variance->constant].number;
  if (centred(graph, squared(graph, averaged(graph, variance->value))) != x || !(epsilon >= 0)) {
    return false;
  }
  // ONNX Runtime has the operator in the opsets before 17 too.
  graph.define({last.output()}, "LayerNormalization", {x, scaled->constant, shifted->constant},
               {float_attribute("epsilon", epsilon)});
  return true;
}

}  // namespace

/// (x - mean) / sqrt(variance + epsilon) * scale + bias becomes LayerNormalization. ONNX Runtime
/// does that too, but after our other passes need it, and not once it has moved a Transpose inside.
int fuse_layer_norm(ModelEditor& graph) {
  return graph.rewrite_nodes([&](const Node& node) { return replace_layer_norm(graph, node); });
}

}  // namespace ortlane::passes
