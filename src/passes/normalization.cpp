#include <algorithm>

#include "passes/passes.h"

namespace ortlane::passes {
namespace {

/// What `value` is the mean of, along the last axis. Else none.
ValueId averaged(const ModelEditor& graph, ValueId value) {
  const Node* mean = graph.producer(value, "ReduceMean");
  if (mean == nullptr || mean->integer("keepdims", 1) == 0) return {};
  const auto axes = graph.integers_of(*mean, "axes", 1);
  const bool last = axes && axes->size() == 1 && is_last_axis(graph, axes->front(), mean->input(0));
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

constexpr float kDefaultEpsilon = 1e-5F;

bool normalizes_rows(const ModelEditor& graph, const Node& norm, const Node& sum) {
  ValueId like = sum.input(0);
  return norm.is("LayerNormalization") && norm.input(0) == sum.output() &&
         norm.outputs.size() == 1 && is_last_axis(graph, norm.integer("axis", -1), like) &&
         norm.number("epsilon", kDefaultEpsilon) >= 0 &&
         is_row_constant(graph, norm.input(1), like) &&
         graph[norm.input(1)].dtype == graph[like].dtype &&
         (!norm.input(2) || is_row_constant(graph, norm.input(2), like));
}

bool replace_skip_layer_norm(ModelEditor& graph, const Node& sum) {
  const ValueInfo& first = graph[sum.input(0)];
  // The kernel broadcasts in few ways. In float16, older ones also overflow in their statistics.
  // It finds the variance in one pass, which suits a transformer's tokens and not raw features far
  // from zero. So, as in ONNX Runtime's own fusion, the sum must have three axes.
  if (!sum.is("Add") || first.dtype != DType::float32 || first.rank() != 3 ||
      first.shape != graph[sum.input(1)].shape) {
    return false;
  }
  const auto& uses = graph.uses(sum.output());
  const auto found = std::ranges::find_if(
      uses, [&](const Node* reader) { return normalizes_rows(graph, *reader, sum); });
  if (found == uses.end()) return false;
  const Node& norm = **found;

  ValueIds inputs{sum.input(0), sum.input(1), norm.input(1), norm.input(2)};
  for (std::size_t side = 0; side < 2; ++side) {
    const auto biased = with_row_constant(graph, graph.producer(sum.input(side), "Add"));
    if (!biased || !graph.has_single_use(sum.input(side))) continue;
    inputs = {biased->value, sum.input(1 - side), norm.input(1), norm.input(2), biased->constant};
  }
  ValueIds outputs{norm.output()};
  if (!graph.has_single_use(sum.output())) outputs.insert(outputs.end(), {{}, {}, sum.output()});
  graph.define(outputs, "com.microsoft.SkipLayerNormalization", inputs,
               {float_attribute("epsilon", norm.number("epsilon", kDefaultEpsilon))});
  return true;
}

}  // namespace

/// (x - mean) / sqrt(variance + epsilon) * scale + bias becomes LayerNormalization. ONNX Runtime
/// does that too, but after our other passes need it, and not once it has moved a Transpose inside.
int fuse_layer_norm(ModelEditor& graph) {
  return graph.rewrite_nodes([&](const Node& node) { return replace_layer_norm(graph, node); });
}

/// LayerNormalization(x + bias + skip) becomes SkipLayerNormalization: one kernel for three. ONNX
/// Runtime misses it where it cannot see that the shapes are equal, where the bias is the first
/// operand, and where the sum is also the next residual.
int fuse_skip_layer_norm(ModelEditor& graph) {
  return graph.rewrite_nodes(
      [&](const Node& node) { return replace_skip_layer_norm(graph, node); });
}

}  // namespace ortlane::passes
