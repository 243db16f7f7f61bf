// LayerNormalization(x + bias + skip) becomes SkipLayerNormalization: one kernel for three. ONNX
// Runtime misses it where it cannot see that the shapes are equal, where the bias is the first
// operand, and where the sum is also the next residual.

#include <algorithm>

#include "rewrite/passes.h"
#include "rewrite/patterns.h"

namespace ortlane::rewrite {
namespace {

constexpr float kDefaultEpsilon = 1e-5F;

bool normalizes_rows(const Graph& graph, const Node& norm, const Node& sum) {
  const std::string& like = sum.input(0);
  return norm.is("LayerNormalization") && norm.input(0) == sum.output() &&
         norm.outputs.size() == 1 && is_last_axis(graph, norm.integer("axis", -1), like) &&
         norm.real("epsilon", kDefaultEpsilon) >= 0 &&
         is_row_constant(graph, norm.input(1), like) &&
         graph[norm.input(1)].dtype == graph[like].dtype &&
         (norm.input(2).empty() || is_row_constant(graph, norm.input(2), like));
}

bool replace_skip_layer_norm(Graph& graph, const Node& sum) {
  const Fact& first = graph[sum.input(0)];
  // The kernel broadcasts in few ways. In float16, older ones also overflow in their statistics.
  // It finds the variance in one pass, which suits a transformer's tokens and not raw features far
  // from zero. So, as in ONNX Runtime's own fusion, the sum must have three axes.
  if (!sum.is("Add") || first.dtype != DType::float32 || first.rank() != 3 ||
      first.shape != graph[sum.input(1)].shape) {
    return false;
  }
  const auto readers = graph.readers(sum.output());
  const auto found = std::ranges::find_if(
      readers, [&](const Node* reader) { return normalizes_rows(graph, *reader, sum); });
  if (found == readers.end()) return false;
  const Node& norm = **found;

  Names inputs{sum.input(0), sum.input(1), norm.input(1), norm.input(2)};
  for (std::size_t side = 0; side < 2; ++side) {
    const auto biased = with_row_constant(graph, graph.producer(sum.input(side), "Add"));
    if (!biased || !graph.is_private(sum.input(side))) continue;
    inputs = {biased->value, sum.input(1 - side), norm.input(1), norm.input(2), biased->constant};
  }
  Names outputs{norm.output()};
  if (!graph.is_private(sum.output())) outputs.insert(outputs.end(), {"", "", sum.output()});
  graph.define(outputs, "com.microsoft.SkipLayerNormalization", inputs,
               real_attribute("epsilon", norm.real("epsilon", kDefaultEpsilon)));
  return true;
}

}  // namespace

int fuse_skip_layer_norm(Graph& graph) {
  return graph.sweep([&](const Node& node) { return replace_skip_layer_norm(graph, node); });
}

}  // namespace ortlane::rewrite
