// What `fuse_attention` made becomes standard operators again, on the same packed weights, for the
// calls that nodes/attention_guard.cpp refuses.

#include <numeric>

#include "rewrite/passes.h"

namespace ortlane::rewrite {

bool is_our_attention(const Node& node) {
  return node.is("com.microsoft.Attention") && node.inputs.size() >= 3 &&
         Graph::is_our_name(node.name());
}

int spell_out_attention(Graph& graph) {
  return graph.sweep([&](const Node& node) {
    if (!is_our_attention(node)) return false;
    const std::int64_t heads = node.integer("num_heads", 0);
    const Fact weights = graph[node.input(1)];
    if (weights.rank() != 2 || heads < 1) return false;
    const std::int64_t width = weights.shape->back().value / 3;
    const auto transposed = [&](const std::string& value, const Integers& order) {
      return graph.compute("Transpose", {value}, integers_attribute("perm", order));
    };
    const std::string projected = graph.compute(
        "Add", {graph.compute("MatMul", {node.input(0), node.input(1)}), node.input(2)});
    const std::string all =
        graph.compute("Reshape", {projected, graph.integers({0, 0, 3 * heads, width / heads})});
    const auto part = [&](std::int64_t third, const Integers& order) {
      Integers own(heads);
      std::iota(own.begin(), own.end(), third * heads);
      return transposed(
          graph.compute("Gather", {all, graph.integers(own)}, integer_attribute("axis", 2)), order);
    };
    const std::string query = graph.compute(
        "Mul", {part(0, {0, 2, 1, 3}), graph.real(weights.dtype, {}, node.real("scale", 1))});
    std::string scores = graph.compute("MatMul", {query, part(1, {0, 2, 3, 1})});
    if (!node.input(5).empty()) scores = graph.compute("Add", {scores, node.input(5)});
    const std::string shares = graph.compute("Softmax", {scores}, integer_attribute("axis", 3));
    const std::string mixed = graph.compute("MatMul", {shares, part(2, {0, 2, 1, 3})});
    graph.define({node.output()}, "Reshape",
                 {transposed(mixed, {0, 2, 1, 3}), graph.integers({0, 0, width})});
    return true;
  });
}

}  // namespace ortlane::rewrite
