// (x - mean) / sqrt(variance + epsilon) * scale + bias becomes LayerNormalization. ONNX Runtime
// does that too, but after our other passes need it, and not once it has moved a Transpose inside.

#include "rewrite/passes.h"
#include "rewrite/patterns.h"

namespace ortlane::rewrite {
namespace {

/// What `value` is the mean of, along the last axis. Else empty.
std::string averaged(const Graph& graph, const std::string& value) {
  const Node* mean = graph.producer(value, "ReduceMean");
  if (mean == nullptr || mean->integer("keepdims", 1) == 0) return {};
  const auto axes = graph.facts().list(*mean, "axes", 1);
  const bool last = axes && axes->size() == 1 && is_last_axis(graph, axes->front(), mean->input(0));
  return last ? mean->input(0) : "";
}

/// x, if `value` is x - mean(x).
std::string centred(const Graph& graph, const std::string& value) {
  const Node* sub = graph.producer(value, "Sub");
  return sub != nullptr && averaged(graph, sub->input(1)) == sub->input(0) ? sub->input(0) : "";
}

std::string squared(const Graph& graph, const std::string& value) {
  const Node* node = graph.producer(value, "Mul Pow");
  if (node == nullptr) return {};
  const bool square =
      node->is("Pow") ? graph[node->input(1)].number == 2 : node->input(0) == node->input(1);
  return square ? node->input(0) : "";
}

bool replace_layer_norm(Graph& graph, const Node& last) {
  const auto shifted = last.is("Add") ? with_row_constant(graph, &last) : std::nullopt;
  if (!shifted) return false;
  const auto scaled = with_row_constant(graph, graph.producer(shifted->value, "Mul"));
  const Node* div = scaled ? graph.producer(scaled->value, "Div") : nullptr;
  const Node* root = div != nullptr ? graph.producer(div->input(1), "Sqrt") : nullptr;
  if (root == nullptr) return false;
  const auto variance = with_number(graph, graph.producer(root->input(0), "Add"));
  const std::string x = centred(graph, div->input(0));
  if (!variance || !is_fusable(graph[x].dtype)) return false;
  const double epsilon = *graph[variance->constant].number;
  if (centred(graph, squared(graph, averaged(graph, variance->value))) != x || !(epsilon >= 0)) {
    return false;
  }
  // ONNX Runtime has the operator in the opsets before 17 too.
  graph.define({last.output()}, "LayerNormalization", {x, scaled->constant, shifted->constant},
               real_attribute("epsilon", epsilon));
  return true;
}

}  // namespace

int fuse_layer_norm(Graph& graph) {
  return graph.sweep([&](const Node& node) { return replace_layer_norm(graph, node); });
}

}  // namespace ortlane::rewrite
