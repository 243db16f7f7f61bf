// Self-attention, from its three projections to the merged heads, becomes com.microsoft.Attention.
// ONNX Runtime's own fusion wants one particular export of BERT, down to how its mask is made.
//
// The mask is handed over as the bias that the graph adds to the scores. So it may be made in any
// way and hold any values, which the operator's own input for masks of 0 and 1 would not allow.

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>

#include "passes/passes.h"

namespace ortlane::passes {
namespace {

/// A query, key or value of attention: `scale * (x @ weight + bias)`, cut into heads.
struct Heads {
  ValueId x;  ///< [batch, sequence, features], or with the first two merged.
  ValueId weight;
  ValueId bias;  ///< None if there is no bias.
  /// Which third it is, if one MatMul gives all three.
  std::optional<std::int64_t> third{};
  SymDim batch;
  SymDim length;  ///< Of the sequence. It is known if `x` lacks that axis.
  std::int64_t count = 0;
  std::int64_t size = 0;
  /// For each of its axes, which it is of [batch, sequence, head, element].
  Integers order{0, 1, 2, 3};
  double scale = 1;
};

// The CUDA kernels have a thread for each head, in one block.
constexpr std::int64_t kMaxHeadsOrSize = 1024;

/// Follows Transposes back, and keeps `order` in terms of the axes of `value`.
void untranspose(const ModelEditor& graph, ValueId& value, Integers& order) {
  while (const Node* node = graph.producer(value, "Transpose")) {
    const Integers from = node->integers("perm").value_or(Integers());
    if (!std::ranges::is_permutation(from, order)) return;
    for (auto& axis : order) axis = from[axis];
    value = node->input(0);
  }
}

/// One index of one axis, which is then dropped.
struct Pick {
  ValueId from;
  std::int64_t axis = 0;
  std::int64_t index = 0;
};

/// The index that `node` keeps of an axis of three, if it keeps one and cuts nothing else.
std::optional<std::int64_t> kept_index(const ModelEditor& graph, const Node& node,
                                       std::int64_t axis, ValueId output) {
  if (node.is("Split")) {
    const bool even = (!node.input(1) && node.attribute("split") == nullptr) ||
                      graph.integers_of(node, "split", 1) == Integers{1, 1, 1};
    if (node.outputs.size() != 3 || node.integer("axis", 0) != axis || !even) return std::nullopt;
    return std::ranges::find(node.outputs, output) - node.outputs.begin();
  }
  const auto starts = graph.integers_of(node, "starts", 1);
  if (!starts || starts->size() != 1 || graph.integers_of(node, "axes", 3) != Integers{axis}) {
    return std::nullopt;
  }
  return starts->front();  // The Squeeze fails unless that is the only index.
}

std::optional<Pick> find_pick(const ModelEditor& graph, ValueId value) {
  if (const Node* gather = graph.producer(value, "Gather")) {
    const auto index = graph.integers_of(*gather, {}, 1);
    if (graph[gather->input(1)].shape != SymShape() || !index || index->empty())
      return std::nullopt;
    return Pick{gather->input(0), gather->integer("axis", 0), index->front()};
  }
  const Node* squeeze = graph.producer(value, "Squeeze");
  if (squeeze == nullptr) return std::nullopt;
  const auto axes = graph.integers_of(*squeeze, "axes", 1);
  const Node* cut = graph.producer(squeeze->input(0), "Slice Split");
  if (cut == nullptr || !axes || axes->size() != 1) return std::nullopt;
  const auto index = kept_index(graph, *cut, axes->front(), squeeze->input(0));
  return index ? std::optional(Pick{cut->input(0), axes->front(), *index}) : std::nullopt;
}

/// Goes back from one third to the [batch, sequence, 3, head, element] that it is picked from.
bool unpick(const ModelEditor& graph, ValueId& value, Heads& heads) {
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

bool find_projection(const ModelEditor& graph, ValueId value, Heads& heads) {
  value = unscaled(graph, value, heads.scale);
  if (const auto biased = with_row_constant(graph, graph.producer(value, "Add"))) {
    heads.bias = biased->constant;
    value = biased->value;
  }
  const Node* matmul = graph.producer(value, "MatMul");
  if (matmul == nullptr) return false;
  heads.x = matmul->input(0);
  heads.weight = matmul->input(1);
  const ValueInfo& weight = graph[heads.weight];
  const std::size_t rank = graph[heads.x].rank();
  return (rank == 2 || rank == 3) && weight.is_constant && weight.rank() == 2 &&
         weight.shape->front().constant() && is_fusable(weight.dtype);
}

std::optional<Heads> find_heads(const ModelEditor& graph, ValueId value) {
  Heads heads;
  for (ValueId before; before != value;) {
    before = std::exchange(value, unscaled(graph, value, heads.scale));
    untranspose(graph, value, heads.order);
  }
  if (graph.producer(value, "Reshape") == nullptr && !unpick(graph, value, heads)) return {};
  const Node* reshape = graph.producer(value, "Reshape");
  if (reshape == nullptr || !find_projection(graph, reshape->input(0), heads)) return {};

  const SymShape cut = graph[value].shape.value_or(SymShape());
  if (cut.size() < 2) return {};
  heads.count = cut[cut.size() - 2].constant().value_or(0);
  heads.size = cut.back().constant().value_or(0);
  const SymShape& x = *graph[heads.x].shape;
  const bool flat = x.size() == 2;
  heads.batch = flat ? cut[0] : x[0];
  heads.length = flat ? cut[1] : x[1];
  if (flat && heads.length.constant().value_or(0) <= 0) return {};
  SymShape wanted{heads.batch, heads.length, heads.count, heads.size};
  if (heads.third) wanted.insert(wanted.begin() + 2, SymDim{3});
  const auto fits = [](std::int64_t size) { return size > 0 && size <= kMaxHeadsOrSize; };
  if (cut != wanted || !fits(heads.count) || !fits(heads.size)) return {};
  const SymDim width{heads.count * heads.size * (heads.third ? 3 : 1)};
  return graph[heads.weight].shape->back() == width ? std::optional(heads) : std::nullopt;
}

struct Attention {
  std::array<Heads, 3> parts;  ///< The query, the key and the value.
  ValueId mask;                ///< None if the scores are not masked.
  double scale = 1;
  ValueId final_shape;  ///< None if it is the operator's own, [batch, sequence, features].
};

bool find_scores(const ModelEditor& graph, ValueId value, Attention& found) {
  double scale = 1;
  const Node* matmul = graph.producer(unscaled(graph, value, scale), "MatMul");
  if (matmul == nullptr) return false;
  const auto query = find_heads(graph, matmul->input(0));
  const auto key = find_heads(graph, matmul->input(1));
  if (!query || !key) return false;
  found.parts[0] = *query;
  found.parts[1] = *key;
  found.scale = scale * query->scale * key->scale;
  // The operator takes 0 to mean its default.
  return found.scale > 1e-30 && found.scale < 1e30;
}

bool find_masked_scores(const ModelEditor& graph, ValueId value, Attention& found) {
  if (find_scores(graph, value, found)) return true;
  const Node* sum = graph.producer(value, "Add");
  for (std::size_t side = 0; sum != nullptr && side < 2; ++side) {
    found.mask = sum->input(1 - side);
    if (find_scores(graph, sum->input(side), found)) return true;
  }
  return false;
}

bool belong_together(const std::array<Heads, 3>& parts) {
  const auto& [query, key, value] = parts;
  for (std::int64_t index = 0; index < 3; ++index) {
    const Heads& part = parts[index];
    if (part.x != query.x || part.count != query.count || part.size != query.size ||
        part.length != query.length)
      return false;
    const bool packed =
        part.third == index && part.weight == query.weight && part.bias == query.bias;
    if (query.third ? !packed : part.third.has_value()) return false;
  }
  return query.order == Integers{0, 2, 1, 3} && key.order == Integers{0, 2, 3, 1} &&
         value.order == query.order && value.scale == 1;
}

/// A mask may broadcast the scores to a larger shape, which the operator cannot. `result` is
/// [batch, sequence, head, element].
bool is_unbroadcast(const SymShape& result, const Heads& heads) {
  const auto allows = [](const SymDim& got, const SymDim& wanted) {
    return got == wanted || (!got.constant() && wanted != 1);
  };
  return result.size() == 4 && allows(result[0], heads.batch) && allows(result[1], heads.length) &&
         allows(result[2], heads.count);
}

/// Whether it makes [batch, sequence, head * element] of `from`.
bool merges_heads(const ModelEditor& graph, const Node& reshape, const SymShape& from,
                  const Heads& heads) {
  const SymShape x{heads.batch, heads.length};
  const SymScalars target = graph[reshape.input(1)].elements.value_or(SymScalars());
  if (target.size() != 3) return false;
  const bool copies = reshape.integer("allowzero", 0) == 0;
  const auto keeps = [&](std::size_t axis) {
    const auto& size = target[axis].exact;
    return size == x[axis] || size == from[axis] || size == -1 || (copies && size == 0);
  };
  return keeps(0) && keeps(1) &&
         (target[2].exact == heads.count * heads.size || target[2].exact == -1);
}

std::optional<Attention> find_attention(const ModelEditor& graph, const Node& reshape) {
  const Node* transpose = graph.producer(reshape.input(0), "Transpose");
  if (transpose == nullptr || transpose->integers("perm") != Integers{0, 2, 1, 3}) return {};
  const Node* matmul = graph.producer(transpose->input(0), "MatMul");
  if (matmul == nullptr) return {};
  const Node* softmax = graph.producer(matmul->input(0), "Softmax");
  // Where something else reads the probabilities, they would be computed twice.
  if (softmax == nullptr || !graph.has_single_use(softmax->output())) return {};
  const std::int64_t axis = softmax->integer("axis", graph.opset() < 13 ? 1 : -1);
  const auto value = find_heads(graph, matmul->input(1));
  Attention found;
  if ((axis != -1 && axis != 3) || !value || !find_masked_scores(graph, softmax->input(0), found)) {
    return {};
  }
  found.parts[2] = *value;
  // In float16 the graph rounds each masked score to float16, and the operator does not. For a row
  // that hides every key, that rounding decides the answer.
  if (found.mask && graph[value->weight].dtype != DType::float32) return {};
  const SymShape heads = graph[transpose->output()].shape.value_or(SymShape());
  if (!belong_together(found.parts) || !is_unbroadcast(heads, *value)) return {};
  if (merges_heads(graph, reshape, heads, *value)) return found;
  // Any fixed shape will do, unless it copies the sizes of the axes that are merged now.
  const auto sizes = graph.integers_of(reshape, {}, 1);
  if (!sizes || !graph[reshape.input(1)].is_constant || std::ranges::count(*sizes, 0) > 0)
    return {};
  found.final_shape = reshape.input(1);
  return found;
}

class AttentionWriter {
 public:
  explicit AttentionWriter(ModelEditor& graph) : graph_(graph) {}

  void write(const Attention& attention, ValueId output) {
    const Heads& query = attention.parts[0];
    const DType dtype = graph_[query.weight].dtype;
    ValueIds weights;
    ValueIds biases;
    for (const Heads& part : std::span(attention.parts).first(query.third ? 1 : 3)) {
      const std::int64_t width = graph_[part.weight].shape->back().constant().value();
      weights.push_back(part.weight);
      biases.push_back(part.bias ? part.bias : graph_.filled(dtype, {width}, 0));
    }
    ValueId x = query.x;
    if (graph_[x].rank() == 2) {
      const std::int64_t features = graph_[query.weight].shape->front().constant().value();
      x = graph_.compute("Reshape", {x, graph_.integers({-1, *query.length.constant(), features})});
    }
    ValueIds inputs{x, joined(weights, 1), joined(biases, 0)};
    if (attention.mask) {
      inputs.insert(inputs.end(), {{}, {}, square_mask(attention.mask, x)});
    }
    const ValueId merged = attention.final_shape ? graph_.new_value() : output;
    graph_.define(
        {merged}, "com.microsoft.Attention", inputs,
        {integer_attribute("num_heads", query.count), float_attribute("scale", attention.scale)});
    if (merged != output) graph_.define({output}, "Reshape", {merged, attention.final_shape});
  }

 private:
  ValueId joined(const ValueIds& parts, std::int64_t axis) {
    if (parts.size() == 1) return parts.front();
    return graph_.compute("Concat", parts, {integer_attribute("axis", axis)});
  }

  ValueId clip(ValueId value, float bound) {
    constexpr std::int64_t kBoundsAsInputsOpset = 11;
    if (graph_.opset() >= kBoundsAsInputsOpset) {
      return graph_.compute("Clip", {value, number(-bound), number(bound)});
    }
    return graph_.compute("Clip", {value},
                          {float_attribute("min", -bound), float_attribute("max", bound)});
  }

  ValueId number(float value) { return graph_.filled(DType::float32, {}, value); }

  /// A mask with the same Softmax as `mask`, and no value near the ends of float32. CUDA's
  /// memory-efficient kernel multiplies by log2(e), which overflows there, and gives NaN for a tile
  /// of keys that is all -inf. What lies beyond 1e30 is divided by four, which keeps the order of
  /// the values: in a row that hides every key, the lowest float must still win over -inf.
  ValueId within_range(ValueId mask, std::size_t rank) {
    const ValueId usual = clip(mask, 1e30F);
    // 0, or NaN in a row whose Softmax is NaN, such as one that is all -inf.
    ValueId excess = graph_.compute(
        "Mul",
        {graph_.compute("Softmax", {mask}, {integer_attribute("axis", std::int64_t(rank) - 1)}),
         number(0)});
    excess = graph_.compute("Sub", {graph_.compute("Add", {excess, mask}), usual});
    excess = graph_.compute("Mul", {excess, number(0.25F)});
    return clip(graph_.compute("Add", {excess, usual}), 2e38F);
  }

  /// The operator broadcasts a bias over the batch and the heads only. Layers share the result.
  ValueId square_mask(ValueId mask, ValueId x) {
    const SymDim length = graph_[x].shape->at(1);
    ValueId& square = squares_[{mask, length}];
    if (square) return square;
    const SymShape shape = graph_[mask].shape.value_or(SymShape());
    square = shape.empty() ? mask : within_range(mask, shape.size());
    if (shape.size() == 4 && shape[2] == length && shape[3] == length) return square;
    const ValueId sides =
        graph_.compute("Gather", {graph_.compute("Shape", {x}), graph_.integers({1, 1})});
    square = graph_.compute("Expand", {square, joined({graph_.integers({1, 1}), sides}, 0)});
    if (shape.empty()) square = within_range(square, 4);
    return square;
  }

  ModelEditor& graph_;
  std::map<std::pair<ValueId, SymDim>, ValueId> squares_;
};

}  // namespace

int fuse_attention(ModelEditor& graph) {
  AttentionWriter writer(graph);
  return graph.rewrite_nodes([&](const Node& node) {
    const auto attention = node.is("Reshape") ? find_attention(graph, node) : std::nullopt;
    if (attention) writer.write(*attention, node.output());
    return attention.has_value();
  });
}

}  // namespace ortlane::passes
