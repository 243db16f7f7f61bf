#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "passes/passes.h"

namespace ortlane::passes {
namespace {

/// Whether `value` is 1 + erf(x / sqrt(2)).
bool is_gate_of(const ModelEditor& graph, ValueId value, ValueId x) {
  const auto sum = with_number(graph, graph.producer(value, "Add"));
  if (!sum || graph[sum->constant].number != 1) return false;
  const Node* erf = graph.producer(sum->value, "Erf");
  double scale = 1;
  if (erf == nullptr || unscaled(graph, erf->input(0), scale) != x) return false;
  return is_nearly(scale, 1 / std::numbers::sqrt2, graph[x].dtype);
}

/// x, if the node gives the exact Gelu of x. Exporters multiply its three factors in any order.
ValueId gelu_argument(const ModelEditor& graph, const Node& last) {
  if (last.is("Gelu com.microsoft.Gelu")) {
    return last.text("approximate") == "tanh" ? ValueId{} : last.input(0);
  }
  for (std::size_t side = 0; last.is("Mul") && side < 2; ++side) {
    const Node* inner = graph.producer(last.input(side), "Mul");
    if (inner == nullptr) continue;
    std::array factors{inner->input(0), inner->input(1), last.input(1 - side)};
    std::ranges::sort(factors);
    do {
      const auto& [half, gate, x] = factors;
      if (graph[half].number == 0.5 && is_gate_of(graph, gate, x)) return x;
    } while (std::ranges::next_permutation(factors).found);
  }
  return {};
}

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

/// Gelu(x + bias) becomes BiasGelu. ONNX Runtime misses it once the dimensions are fixed, since it
/// has then merged the bias into a Gemm, which on CUDA spends a kernel on it.
int fuse_bias_gelu(ModelEditor& graph) {
  return graph.rewrite_nodes([&](const Node& node) {
    const auto sum = with_row_constant(graph, graph.producer(gelu_argument(graph, node), "Add"));
    if (!sum || !is_fusable(graph[sum->constant].dtype)) return false;
    graph.define({node.output()}, "com.microsoft.BiasGelu", {sum->value, sum->constant});
    return true;
  });
}

/// clip(x + 3, 0, 6) / 6 becomes HardSigmoid: one kernel for three. That is how MobileNets are
/// exported, often with the division after the product that makes it a hard swish.
int fuse_hard_sigmoid(ModelEditor& graph) {
  return graph.rewrite_nodes([&](const Node& node) { return replace_hard_sigmoid(graph, node); });
}

}  // namespace ortlane::passes
