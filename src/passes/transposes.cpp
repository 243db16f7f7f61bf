#include <algorithm>
#include <numeric>
#include <utility>

#include "passes/passes.h"

namespace ortlane::passes {
namespace {

bool orders_every_axis(const Integers& order, std::size_t rank) {
  Integers axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return rank > 0 && std::ranges::is_permutation(order, axes);
}

/// What to give a Reshape in the Transpose's place, if a constant can say it.
std::optional<Integers> same_as_reshape(const SymShape& dims, const Integers& order) {
  Integers shape;
  std::int64_t last_wide = -1;
  for (const std::int64_t axis : order) {
    const SymDim& dim = dims[static_cast<std::size_t>(axis)];
    if (dim != 1 && std::exchange(last_wide, axis) > axis) return std::nullopt;
    // 0 copies the size of the same axis, so an open or empty one must stay where it is.
    const bool is_stated = dim.constant() > 0;
    if (!is_stated && axis != std::ssize(shape)) return std::nullopt;
    shape.push_back(is_stated ? *dim.constant() : 0);
  }
  return shape;
}

}  // namespace

/// A Transpose that moves only axes of size 1, as when a decoder cuts one token into heads, leaves
/// every element in its place. ONNX Runtime copies the tensor for it, and not for a Reshape.
int reshape_unit_transposes(ModelEditor& graph) {
  return graph.rewrite_nodes([&](const Node& node) {
    const ValueInfo& input = graph[node.input(0)];
    if (!node.is("Transpose") || !input.shape || input.is_constant || !is_fusable(input.dtype)) {
      return false;
    }
    const Integers order = node.integers("perm").value_or(Integers());
    if (!orders_every_axis(order, input.rank())) return false;
    const auto shape = same_as_reshape(*input.shape, order);
    if (shape) graph.define({node.output()}, "Reshape", {node.input(0), graph.integers(*shape)});
    return shape.has_value();
  });
}

}  // namespace ortlane::passes
