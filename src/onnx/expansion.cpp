#include "onnx/expansion.h"

#include "core/text.h"
#include "onnx/data_file.h"

namespace ortlane::onnx {
namespace {

// docs/limits.md states the same figures.
constexpr std::size_t kMaxExpandedNodes = 10'000'000;
constexpr int kMaxCallDepth = 256;

class NodeCounter {
 public:
  explicit NodeCounter(const ModelGraph& model) : model_(model) {}

  std::size_t count(const Graph& graph, int depth) {
    if (depth > kMaxCallDepth) {
      throw WeightError(format(
          "Its functions call themselves, or are nested more than {} deep. Export it without them.",
          kMaxCallDepth));
    }
    std::size_t nodes = 0;
    for (const Node& node : graph.nodes) {
      nodes += 1 + count_inside(node, depth + 1);
      if (nodes <= kMaxExpandedNodes) continue;
      throw WeightError(format(
          "With its functions written out it has more than the limit of {} nodes. Export it with "
          "a Loop for what repeats.",
          kMaxExpandedNodes));
    }
    return nodes;
  }

 private:
  std::size_t count_inside(const Node& node, int depth) {
    const std::size_t nodes = count_graphs(node.attributes, depth);
    const auto called = model_.functions.find({node.op, node.overload});
    if (called == model_.functions.end()) return nodes;
    const Function& function = called->second;
    if (!counted_.contains(&function)) {
      const std::size_t body = count(function.body, depth) + count_graphs(function.defaults, depth);
      counted_[&function] = body;
    }
    return nodes + counted_[&function];
  }

  std::size_t count_graphs(const std::vector<Attribute>& attributes, int depth) {
    std::size_t nodes = 0;
    for (const Attribute& each : attributes) nodes += each.graph ? count(*each.graph, depth) : 0;
    return nodes;
  }

  const ModelGraph& model_;
  std::map<const Function*, std::size_t> counted_;
};

}  // namespace

void check_expansion(const ModelGraph& model) { NodeCounter(model).count(model.main, 0); }

}  // namespace ortlane::onnx
