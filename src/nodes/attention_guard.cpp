// CUDA's Attention divides by zero on an empty batch, which ends the process, cannot launch for
// over 65,535 rows, and takes no mask that widens the scores. So each that we made gets its input
// through a node that refuses those.

#include "core/text.h"
#include "nodes/own_graph.h"
#include "rewrite/half_rules.h"
#include "rewrite/passes.h"

namespace ortlane::nodes {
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

}  // namespace

bool is_guards_refusal(const std::exception& failure) {
  return std::string_view(failure.what()).find(kAttentionRefuses) != std::string_view::npos;
}

int guard_attention(OwnGraph& own) {
  return own.graph.sweep([&](const rewrite::Node& node) {
    if (!rewrite::is_our_attention(node)) return false;
    rewrite::Node guarded = node;
    rewrite::Names feeds{node.input(0), node.input(rewrite::kAttentionBias)};
    std::erase(feeds, "");
    guarded.inputs[0] = own.check(node, std::move(feeds), own.graph[node.input(1)].dtype,
                                  [heads = node.integer("num_heads", 0)](Feeds given) {
                                    return check_attention_input(given, heads);
                                  });
    own.graph.add(std::move(guarded));
    return true;
  });
}

}  // namespace ortlane::nodes
