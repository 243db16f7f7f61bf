// Convolutions go to a kernel of ours. cuDNN's are faster, but only after 5 ms of planning for each
// node at each new shape.

#include <algorithm>
#include <optional>

#include "passes/custom_ops/kernels.h"
#include "passes/passes.h"

namespace ortlane::passes {
namespace {

using custom_ops::Convolution;

std::optional<Convolution> read_convolution(const Node& node, const SymShape& filters) {
  const std::size_t axes = filters.size() - 2;
  const auto listed = [&](std::string_view name, std::size_t count, std::int64_t least) {
    const Integers list = node.integers(name).value_or(Integers(count, least));
    const auto is_sound = [&](std::int64_t value) { return value >= least && value <= INT16_MAX; };
    return list.size() == count && std::ranges::all_of(list, is_sound) ? list : Integers();
  };
  const Integers strides = listed("strides", axes, 1);
  const Integers dilations = listed("dilations", axes, 1);
  const Integers pads = listed("pads", 2 * axes, 0);
  Convolution convolution{.groups = node.integer("group", 1)};
  if (strides.empty() || dilations.empty() || pads.empty() || convolution.groups < 1 ||
      convolution.groups > INT32_MAX) {
    return {};
  }
  for (std::size_t axis = 0; axis < axes; ++axis) {
    convolution.axes.at(2 - axes + axis) = {strides[axis], dilations[axis], pads[axis],
                                            pads[axes + axis]};
  }
  const std::string_view padding = node.text("auto_pad");
  if (!padding.starts_with("SAME_")) return convolution;
  // ONNX Runtime refuses that.
  if (std::ranges::max(dilations) > 1) return {};
  // With a stride wider than the filter the padding can be negative, and providers differ on that.
  for (std::size_t axis = 0; axis < axes; ++axis) {
    if (strides[axis] > filters[2 + axis].constant().value_or(1)) return {};
  }
  convolution.padding =
      padding == "SAME_LOWER" ? Convolution::Padding::same_lower : Convolution::Padding::same_upper;
  return convolution;
}

}  // namespace

int use_direct_convolutions(ModelEditor& graph) {
  return graph.rewrite_nodes([&](const Node& node) {
    const ValueInfo& weights = graph[node.input(1)];
    const DType dtype = weights.dtype;
    if (!node.is("Conv") || !is_fusable(dtype)) return false;
    if (weights.rank() != 3 && weights.rank() != 4) return false;
    const auto convolution = read_convolution(node, *weights.shape);
    if (!convolution) return false;
    ValueIds feeds = node.inputs;
    std::erase(feeds, ValueId{});
    graph.add_kernel(node, std::move(feeds), node.output(), dtype,
                     custom_ops::convolve(*convolution, dtype));
    return true;
  });
}

}  // namespace ortlane::passes
