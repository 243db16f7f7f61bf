// Element-wise nodes that feed only each other become one kernel. So does the bias before them,
// which CUDA's Conv and Gemm add in a kernel of its own.

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <set>

#include "passes/custom_ops/kernels.h"
#include "passes/passes.h"

namespace ortlane::passes {
namespace {

using custom_ops::FusedOp;
using custom_ops::kMaxFusedOps;
using custom_ops::OpKind;

constexpr std::string_view kConvolutions = "Conv com.ms.internal.nhwc.Conv";

struct FusionGroup {
  /// The first feed, then the operations' operands.
  ValueIds feeds;
  std::vector<FusedOp> ops{};
  DType dtype = DType::undefined;
  /// The first feed is then this node's result before its bias.
  const Node* biased = nullptr;
};

std::optional<FusedOp> clip_op(const ModelEditor& graph, const Node& clip) {
  const auto bound = [&](std::string_view name, std::size_t input, float none) {
    return clip.input(input) ? graph[clip.input(input)].number : clip.number(name, none);
  };
  const auto low = bound("min", 1, -std::numeric_limits<float>::infinity());
  const auto high = bound("max", 2, std::numeric_limits<float>::infinity());
  // Providers disagree on an infinite value where a bound is left out, and on crossed bounds.
  if (!low || !high || !std::isfinite(*high - *low) || *low > *high) return {};
  return FusedOp{OpKind::clip, static_cast<float>(*low), static_cast<float>(*high)};
}

/// What the node does to its input at `side`.
std::optional<FusedOp> fused_op_of(const ModelEditor& graph, const Node& node, std::size_t side) {
  if (node.is("Add")) return FusedOp{OpKind::add};
  if (node.is("Mul")) return FusedOp{OpKind::multiply};
  if (node.is("Sub")) return FusedOp{side == 0 ? OpKind::subtract : OpKind::subtract_from};
  if (node.is("Div")) return FusedOp{side == 0 ? OpKind::divide : OpKind::divide_into};
  if (side != 0) return {};
  if (node.is("Relu")) return FusedOp{OpKind::relu};
  if (node.is("LeakyRelu")) return FusedOp{OpKind::leaky_relu, node.number("alpha", 0.01F)};
  if (node.is("Clip")) return clip_op(graph, node);
  if (node.is("Sigmoid")) return FusedOp{OpKind::sigmoid};
  if (node.is("HardSigmoid")) {
    return FusedOp{OpKind::hard_sigmoid, node.number("alpha", 0.2F), node.number("beta", 0.5F)};
  }
  if (node.is("HardSwish")) return FusedOp{OpKind::hard_swish};
  if (node.is("Tanh")) return FusedOp{OpKind::tanh};
  if (node.is("Gelu com.microsoft.Gelu") && node.text("approximate") != "tanh") {
    return FusedOp{OpKind::gelu};
  }
  if (node.is("com.microsoft.QuickGelu"))
    return FusedOp{OpKind::swish, node.number("alpha", 1.702F)};
  return {};
}

class FusionGroupFinder {
 public:
  explicit FusionGroupFinder(const ModelEditor& graph) : graph_(graph) {
    for (const Node& node : graph.nodes()) {
      if (!note_if_on_host(node)) visit(node);
    }
  }

  /// The group that ends in `value`, if one kernel for it is quicker.
  const FusionGroup* ending_in(ValueId value) const {
    const auto found = groups_.find(value);
    if (found == groups_.end()) return nullptr;
    const FusionGroup& group = found->second;
    // cuDNN takes twice as long as we do to add a bias.
    const bool quicker = group.ops.size() > 1 || (group.biased && group.biased->is(kConvolutions));
    return quicker && is_fusable(group.dtype) ? &group : nullptr;
  }

 private:
  /// ONNX Runtime computes on the CPU what follows only from shapes, constants and the model's
  /// inputs, and a kernel among that would cost a round trip.
  bool note_if_on_host(const Node& node) {
    const auto on_host = [&](ValueId value) { return on_host_.contains(value); };
    const auto on_device = [&](ValueId value) { return on_device_.contains(value); };
    // Such an operator reads its further inputs on the host, wherever it computes.
    const bool takes_sizes = op_info(node.op).host_inputs.first > 0;
    const bool follows =
        takes_sizes ? on_host(node.input(0)) : std::ranges::any_of(node.inputs, on_host);
    const bool stays =
        node.is("Shape Size MemcpyToHost") ||
        (follows && !node.is("MemcpyFromHost") && std::ranges::none_of(node.inputs, on_device));
    for (ValueId output : node.outputs) {
      if (output) (stays ? on_host_ : on_device_).insert(output);
    }
    return stays || std::ranges::any_of(node.inputs, on_host);
  }

  void visit(const Node& node) {
    constexpr std::int64_t kOptionalBiasOpset = 11;
    const bool adds_bias =
        node.is(kConvolutions) ||
        (node.is("Gemm") && node.number("beta", 1) == 1 && graph_.opset() >= kOptionalBiasOpset);
    if (adds_bias && node.input(2)) {
      groups_[node.output()] = {.feeds = {{}, node.input(2)},
                                .ops = {{.kind = OpKind::add, .per_channel = node.is("Conv")}},
                                .dtype = graph_[node.input(2)].dtype,
                                .biased = &node};
      return;
    }
    const bool second = open_length(node.input(1)) > open_length(node.input(0));
    const std::size_t side = second ? 1 : 0;
    const auto op = fused_op_of(graph_, node, side);
    if (!op) return;
    ValueId value = node.input(side);
    FusionGroup group = open_length(value) > 0 ? std::move(groups_.extract(value).mapped())
                                               : FusionGroup{.feeds = {value}};
    group.ops.push_back(*op);
    if (has_operand(op->kind)) group.feeds.push_back(node.input(1 - side));
    for (ValueId input : node.inputs) {
      if (group.dtype == DType::undefined) group.dtype = graph_[input].dtype;
    }
    groups_[node.output()] = std::move(group);
  }

  /// Of the group that ends in `value`, if its reader can go on with it. Else 0.
  std::size_t open_length(ValueId value) const {
    const auto found = groups_.find(value);
    if (found == groups_.end() || !graph_.has_single_use(value)) return 0;
    return found->second.ops.size() < kMaxFusedOps ? found->second.ops.size() : 0;
  }

  const ModelEditor& graph_;
  std::map<ValueId, FusionGroup> groups_;  ///< By their last value.
  std::set<ValueId> on_host_;
  std::set<ValueId> on_device_;
};

}  // namespace

int fuse_elementwise(ModelEditor& graph) {
  const FusionGroupFinder finder(graph);
  return graph.rewrite_nodes([&](const Node& last) {
    const FusionGroup* group = finder.ending_in(last.output());
    if (group == nullptr) return false;
    ValueIds feeds = group->feeds;
    if (group->biased != nullptr) {
      Node bare = *group->biased;
      bare.inputs.resize(2);
      bare.outputs = {feeds[0] = graph.new_value()};
      graph.add(std::move(bare));
    }
    graph.add_kernel(last, std::move(feeds), last.output(), group->dtype,
                     custom_ops::fused_kernel(group->ops, group->dtype));
    return true;
  });
}

}  // namespace ortlane::passes
