// Gelu(x + bias) becomes BiasGelu. ONNX Runtime misses it once the dimensions are fixed, since it
// has then merged the bias into a Gemm, which on CUDA spends a kernel on it.

#include <algorithm>
#include <array>
#include <numbers>

#include "rewrite/passes.h"
#include "rewrite/patterns.h"

namespace ortlane::rewrite {
namespace {

/// Whether `value` is 1 + erf(x / sqrt(2)).
bool is_gate_of(const Graph& graph, const std::string& value, const std::string& x) {
  const auto sum = with_number(graph, graph.producer(value, "Add"));
  if (!sum || graph[sum->constant].number != 1) return false;
  const Node* erf = graph.producer(sum->value, "Erf");
  double scale = 1;
  if (erf == nullptr || unscaled(graph, erf->input(0), scale) != x) return false;
  return is_nearly(scale, 1 / std::numbers::sqrt2, graph[x].dtype);
}

/// x, if the node gives the exact Gelu of x. Exporters multiply its three factors in any order.
std::string gelu_argument(const Graph& graph, const Node& last) {
  if (last.is("Gelu com.microsoft.Gelu")) {
    return last.text("approximate") == "tanh" ? "" : last.input(0);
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

}  // namespace

int fuse_bias_gelu(Graph& graph) {
  return graph.sweep([&](const Node& node) {
    const auto sum = with_row_constant(graph, graph.producer(gelu_argument(graph, node), "Add"));
    if (!sum || !is_fusable(graph[sum->constant].dtype)) return false;
    graph.define({node.output()}, "com.microsoft.BiasGelu", {sum->value, sum->constant});
    return true;
  });
}

}  // namespace ortlane::rewrite
