// CUDA's Attention divides by zero on an empty batch, which ends the process, cannot launch for
// over 65,535 rows, and takes no mask that widens the scores. So each Attention that we made gets
// its input through a node that refuses those cases.

#include <numeric>

#include "core/text.h"
#include "passes/passes.h"
#include "passes/pipeline.h"

namespace ortlane::passes {
namespace {

constexpr std::int64_t kMostRows = 65'535;
// Only an error's text passes through ONNX Runtime.
constexpr std::string_view kAttentionRefuses = "Fused attention cannot take";

bool fits_scores(const Shape& mask, const Shape& tokens, std::int64_t heads) {
  return mask.size() == 4 && (mask[0] == 1 || mask[0] == tokens[0]) &&
         (mask[1] == 1 || mask[1] == heads) && mask[2] == tokens[1] && mask[3] == tokens[1];
}

/// The feeds are the tokens, and the mask if there is one.
Shape check_attention_input(Feeds feeds, std::int64_t heads) {
  const Shape& tokens = feeds[0].shape();
  if (feeds[0].size() > 0 && tokens.size() == 3 && tokens[0] <= kMostRows &&
      (feeds.size() == 1 || fits_scores(feeds[1].shape(), tokens, heads))) {
    return tokens;
  }
  fail(ErrorCode::unsupported, "{} {} with this mask. Switch the rewrite \"attention\" off.",
       kAttentionRefuses, describe(tokens));
}

/// Whether `fuse_attention` made the node, in this graph or an earlier form of it.
bool is_our_attention(const Node& node) {
  return node.is("com.microsoft.Attention") && node.inputs.size() >= 3 &&
         node.name.starts_with(kGeneratedNameStem);
}

}  // namespace

int guard_attention(ModelEditor& graph) {
  return graph.rewrite_nodes([&](const Node& node) {
    if (!is_our_attention(node)) return false;
    Node guarded = node;
    ValueIds feeds{node.input(0), node.input(kAttentionBias)};
    std::erase(feeds, ValueId{});
    guarded.inputs[0] = graph.new_value();
    const auto check = [heads = node.integer("num_heads", 0)](Feeds given) {
      return check_attention_input(given, heads);
    };
    graph.add_kernel(node, std::move(feeds), guarded.inputs[0], graph[node.input(1)].dtype,
                     {{}, check});
    graph.add(std::move(guarded));
    return true;
  });
}

/// Undoes `fuse_attention` on the same packed weights, for the calls that the guard refuses.
int decompose_attention(ModelEditor& graph) {
  return graph.rewrite_nodes([&](const Node& node) {
    if (!is_our_attention(node)) return false;
    const std::int64_t heads = node.integer("num_heads", 0);
    const ValueInfo weights = graph[node.input(1)];
    if (weights.rank() != 2 || heads < 1) return false;
    const std::int64_t width = weights.shape->back().constant().value_or(0) / 3;
    const auto transposed = [&](ValueId value, const Integers& order) {
      return graph.compute("Transpose", {value}, {integers_attribute("perm", order)});
    };
    const ValueId projected = graph.compute(
        "Add", {graph.compute("MatMul", {node.input(0), node.input(1)}), node.input(2)});
    const ValueId all =
        graph.compute("Reshape", {projected, graph.integers({0, 0, 3 * heads, width / heads})});
    const auto part = [&](std::int64_t third, const Integers& order) {
      Integers own(heads);
      std::iota(own.begin(), own.end(), third * heads);
      return transposed(
          graph.compute("Gather", {all, graph.integers(own)}, {integer_attribute("axis", 2)}),
          order);
    };
    const ValueId query = graph.compute(
        "Mul", {part(0, {0, 2, 1, 3}), graph.filled(weights.dtype, {}, node.number("scale", 1))});
    ValueId scores = graph.compute("MatMul", {query, part(1, {0, 2, 3, 1})});
    if (node.input(5)) scores = graph.compute("Add", {scores, node.input(5)});
    const ValueId probabilities =
        graph.compute("Softmax", {scores}, {integer_attribute("axis", 3)});
    const ValueId mixed = graph.compute("MatMul", {probabilities, part(2, {0, 2, 1, 3})});
    graph.define({node.output()}, "Reshape",
                 {transposed(mixed, {0, 2, 1, 3}), graph.integers({0, 0, width})});
    return true;
  });
}

}  // namespace ortlane::passes

bool ortlane::is_attention_refusal(const std::exception& failure) {
  return std::string_view(failure.what()).find(passes::kAttentionRefuses) != std::string_view::npos;
}
