#include "rewrite/heads.h"

#include <algorithm>
#include <utility>

#include "rewrite/patterns.h"

namespace ortlane::rewrite {
namespace {

// The CUDA kernels have a thread for each head, in one block.
constexpr std::int64_t kMaxHeadsOrSize = 1024;

/// Follows Transposes back, and keeps `order` in terms of the axes of `value`.
void untranspose(const Graph& graph, std::string& value, Integers& order) {
  while (const Node* node = graph.producer(value, "Transpose")) {
    const Integers from = node->integers("perm").value_or(Integers());
    if (!std::ranges::is_permutation(from, order)) return;
    for (auto& axis : order) axis = from[axis];
    value = node->input(0);
  }
}

/// One index of one axis, which is then dropped.
struct Pick {
  std::string from;
  std::int64_t axis = 0;
  std::int64_t index = 0;
};

/// The index that `node` keeps of an axis of three, if it keeps one and cuts nothing else.
std::optional<std::int64_t> kept_index(const Graph& graph, const Node& node, std::int64_t axis,
                                       const std::string& output) {
  if (node.is("Split")) {
    const bool even = (node.input(1).empty() && node.attribute("split").empty()) ||
                      graph.facts().list(node, "split", 1) == Integers{1, 1, 1};
    if (node.outputs.size() != 3 || node.integer("axis", 0) != axis || !even) return std::nullopt;
    return std::ranges::find(node.outputs, output) - node.outputs.begin();
  }
  const auto starts = graph.facts().list(node, "starts", 1);
  if (!starts || starts->size() != 1 || graph.facts().list(node, "axes", 3) != Integers{axis}) {
    return std::nullopt;
  }
  return starts->front();  // The Squeeze fails unless that is the only index.
}

std::optional<Pick> find_pick(const Graph& graph, const std::string& value) {
  if (const Node* gather = graph.producer(value, "Gather")) {
    const auto index = graph.facts().list(*gather, {}, 1);
    if (graph[gather->input(1)].shape != Dims{} || !index || index->empty()) return std::nullopt;
    return Pick{gather->input(0), gather->integer("axis", 0), index->front()};
  }
  const Node* squeeze = graph.producer(value, "Squeeze");
  if (squeeze == nullptr) return std::nullopt;
  const auto axes = graph.facts().list(*squeeze, "axes", 1);
  const Node* cut = graph.producer(squeeze->input(0), "Slice Split");
  if (cut == nullptr || !axes || axes->size() != 1) return std::nullopt;
  const auto index = kept_index(graph, *cut, axes->front(), squeeze->input(0));
  return index ? std::optional(Pick{cut->input(0), axes->front(), *index}) : std::nullopt;
}

/// Goes back from one third to the [batch, sequence, 3, head, element] that it is picked from.
bool unpick(const Graph& graph, std::string& value, Heads& heads) {
  constexpr std::int64_t kThirds = 2;
  const auto pick = find_pick(graph, value);
  Integers order{0, 1, 2, 3, 4};
  if (!pick || pick->axis < 0 || pick->axis >= std::ssize(order)) return false;
  value = pick->from;
  untranspose(graph, value, order);
  if (order[pick->axis] != kThirds) return false;
  std::erase(order, kThirds);
  for (auto& axis : heads.order) axis = order[axis] - (order[axis] > kThirds ? 1 : 0);
  heads.third = pick->index;
  return true;
}

bool find_projection(const Graph& graph, std::string value, Heads& heads) {
  value = unscaled(graph, value, heads.scale);
  if (const auto biased = with_row_constant(graph, graph.producer(value, "Add"))) {
    heads.bias = biased->constant;
    value = biased->value;
  }
  const Node* product = graph.producer(value, "MatMul");
  if (product == nullptr) return false;
  heads.x = product->input(0);
  heads.weight = product->input(1);
  const Fact& weight = graph[heads.weight];
  const std::size_t rank = graph[heads.x].rank();
  return (rank == 2 || rank == 3) && weight.constant && weight.rank() == 2 &&
         weight.shape->front().is_known() && is_fusable(weight.dtype);
}

}  // namespace

std::optional<Heads> find_heads(const Graph& graph, std::string value) {
  Heads heads;
  for (std::string before; before != value;) {
    before = std::exchange(value, unscaled(graph, value, heads.scale));
    untranspose(graph, value, heads.order);
  }
  if (graph.producer(value, "Reshape") == nullptr && !unpick(graph, value, heads)) return {};
  const Node* reshape = graph.producer(value, "Reshape");
  if (reshape == nullptr || !find_projection(graph, reshape->input(0), heads)) return {};

  const Dims cut = graph[value].shape.value_or(Dims());
  if (cut.size() < 2) return {};
  heads.count = cut[cut.size() - 2].value;
  heads.size = cut.back().value;
  const Dims& x = *graph[heads.x].shape;
  const bool flat = x.size() == 2;
  heads.batch = flat ? cut[0] : x[0];
  heads.length = flat ? cut[1] : x[1];
  if (flat && (!heads.length.is_known() || heads.length.value <= 0)) return {};
  Dims wanted{heads.batch, heads.length, {heads.count}, {heads.size}};
  if (heads.third) wanted.insert(wanted.begin() + 2, Dim{3});
  const auto fits = [](std::int64_t size) { return size > 0 && size <= kMaxHeadsOrSize; };
  if (cut != wanted || !fits(heads.count) || !fits(heads.size)) return {};
  const Dim width{heads.count * heads.size * (heads.third ? 3 : 1)};
  return graph[heads.weight].shape->back() == width ? std::optional(heads) : std::nullopt;
}

}  // namespace ortlane::rewrite
