// CUDA's Attention divides by zero on an empty batch, which ends the process, and cannot launch for
// over 65,535 rows. So each that we made gets its input through a node that refuses those.

#include "core/text.h"
#include "nodes/own_graph.h"
#include "rewrite/passes.h"

namespace ortlane::nodes {
namespace {

constexpr std::int64_t kMostRows = 65'535;
// Only an error's text passes through ONNX Runtime.
constexpr std::string_view kAttentionRefuses = "Fused attention cannot take";

Shape check_attention_input(Feeds feeds) {
  const Shape& shape = feeds[0].shape();
  if (feeds[0].size() > 0 && !shape.empty() && shape[0] <= kMostRows) return shape;
  fail(ErrorCode::unsupported, "{} {}. Switch the rewrite \"attention\" off.", kAttentionRefuses,
       describe(shape));
}

}  // namespace

bool is_guards_refusal(const std::exception& failure) {
  return std::string_view(failure.what()).find(kAttentionRefuses) != std::string_view::npos;
}

int guard_attention(OwnGraph& own) {
  return own.graph.sweep([&](const rewrite::Node& node) {
    if (!rewrite::is_our_attention(node)) return false;
    rewrite::Node guarded = node;
    guarded.inputs[0] = own.check(node, own.graph[node.input(1)].dtype, check_attention_input);
    own.graph.add(std::move(guarded));
    return true;
  });
}

}  // namespace ortlane::nodes
