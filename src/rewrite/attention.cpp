// Self-attention, from its three projections to the merged heads, becomes com.microsoft.Attention.
// ONNX Runtime's own fusion wants one particular export of BERT, down to how its mask is made.
//
// The mask is handed over as the bias that the graph adds to the scores. So it may be made in any
// way and hold any values, which the operator's own input for masks of 0 and 1 would not allow.

#include <algorithm>
#include <array>
#include <span>
#include <tuple>

#include "rewrite/heads.h"
#include "rewrite/passes.h"
#include "rewrite/patterns.h"

namespace ortlane::rewrite {
namespace {

struct Attention {
  std::array<Heads, 3> parts;  ///< The query, the key and the value.
  std::string mask;            ///< Empty if there is none.
  double scale = 1;
  std::string final_shape;  ///< Empty if it is the operator's own, [batch, sequence, features].
};

bool find_scores(const Graph& graph, const std::string& value, Attention& found) {
  double scale = 1;
  const Node* product = graph.producer(unscaled(graph, value, scale), "MatMul");
  if (product == nullptr) return false;
  const auto query = find_heads(graph, product->input(0));
  const auto key = find_heads(graph, product->input(1));
  if (!query || !key) return false;
  found.parts[0] = *query;
  found.parts[1] = *key;
  found.scale = scale * query->scale * key->scale;
  // The operator takes 0 to mean its default.
  return found.scale > 1e-30 && found.scale < 1e30;
}

bool find_masked_scores(const Graph& graph, const std::string& value, Attention& found) {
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
bool is_unbroadcast(const Dims& result, const Heads& heads) {
  const auto allows = [](Dim got, Dim wanted) {
    return got == wanted || (!got.is_known() && wanted != Dim{1});
  };
  return result.size() == 4 && allows(result[0], heads.batch) && allows(result[1], heads.length) &&
         allows(result[2], {heads.count});
}

/// Whether it makes [batch, sequence, head * element] of `from`.
bool merges_heads(const Graph& graph, const Node& reshape, const Dims& from, const Heads& heads) {
  const Dims x{heads.batch, heads.length};
  const Elements target = graph[reshape.input(1)].elements.value_or(Elements());
  if (target.size() != 3) return false;
  const bool copies = reshape.integer("allowzero", 0) == 0;
  const auto keeps = [&](std::size_t axis) {
    const auto& size = target[axis];
    return size == x[axis] || size == from[axis] || size == Dim{-1} || (copies && size == Dim{0});
  };
  return keeps(0) && keeps(1) &&
         (target[2] == Dim{heads.count * heads.size} || target[2] == Dim{-1});
}

std::optional<Attention> find_attention(const Graph& graph, const Node& reshape) {
  const Node* transpose = graph.producer(reshape.input(0), "Transpose");
  if (transpose == nullptr || transpose->integers("perm") != Integers{0, 2, 1, 3}) return {};
  const Node* product = graph.producer(transpose->input(0), "MatMul");
  if (product == nullptr) return {};
  const Node* softmax = graph.producer(product->input(0), "Softmax");
  // Where something else reads the probabilities, they would be computed twice.
  if (softmax == nullptr || !graph.is_private(softmax->output())) return {};
  const std::int64_t axis = softmax->integer("axis", graph.opset() < 13 ? 1 : -1);
  const auto value = find_heads(graph, product->input(1));
  Attention found;
  if ((axis != -1 && axis != 3) || !value || !find_masked_scores(graph, softmax->input(0), found)) {
    return {};
  }
  found.parts[2] = *value;
  // In float16 the graph rounds each masked score to float16, and the operator does not. For a row
  // that hides every key, that rounding decides the answer.
  if (!found.mask.empty() && graph[value->weight].dtype != DType::float32) return {};
  const Dims heads = graph[transpose->output()].shape.value_or(Dims());
  if (!belong_together(found.parts) || !is_unbroadcast(heads, *value)) return {};
  if (merges_heads(graph, reshape, heads, *value)) return found;
  // Any fixed shape will do, unless it copies the sizes of the axes that are merged now.
  const auto sizes = graph.facts().list(reshape, {}, 1);
  if (!sizes || !graph[reshape.input(1)].constant || std::ranges::count(*sizes, 0) > 0) return {};
  found.final_shape = reshape.input(1);
  return found;
}

class AttentionWriter {
 public:
  explicit AttentionWriter(Graph& graph) : graph_(graph) {}

  void write(const Attention& attention, const std::string& output) {
    const Heads& query = attention.parts[0];
    const DType dtype = graph_[query.weight].dtype;
    Names weights;
    Names biases;
    for (const Heads& part : std::span(attention.parts).first(query.third ? 1 : 3)) {
      const std::int64_t width = graph_[part.weight].shape->back().value;
      weights.push_back(part.weight);
      biases.push_back(part.bias.empty() ? graph_.real(dtype, {width}, 0) : part.bias);
    }
    std::string x = query.x;
    if (graph_[x].rank() == 2) {
      const std::int64_t features = graph_[query.weight].shape->front().value;
      x = graph_.compute("Reshape", {x, graph_.integers({-1, query.length.value, features})});
    }
    Names inputs{x, joined(weights, 1), joined(biases, 0)};
    if (!attention.mask.empty()) {
      inputs.insert(inputs.end(), {"", "", square_mask(attention.mask, x)});
    }
    const std::string merged = attention.final_shape.empty() ? output : graph_.new_name();
    graph_.define(
        {merged}, "com.microsoft.Attention", inputs,
        integer_attribute("num_heads", query.count) + real_attribute("scale", attention.scale));
    if (merged != output) graph_.define({output}, "Reshape", {merged, attention.final_shape});
  }

 private:
  std::string joined(const Names& parts, std::int64_t axis) {
    if (parts.size() == 1) return parts.front();
    return graph_.compute("Concat", parts, integer_attribute("axis", axis));
  }

  std::string clip(const std::string& value, float bound) {
    constexpr std::int64_t kBoundsAsInputsOpset = 11;
    if (graph_.opset() >= kBoundsAsInputsOpset) {
      return graph_.compute("Clip", {value, number(-bound), number(bound)});
    }
    return graph_.compute("Clip", {value},
                          real_attribute("min", -bound) + real_attribute("max", bound));
  }

  std::string number(float value) { return graph_.real(DType::float32, {}, value); }

  /// A mask with the same Softmax as `mask`, and no value near the ends of float32. CUDA's
  /// memory-efficient kernel multiplies by log2(e), which overflows there, and gives NaN for a tile
  /// of keys that is all -inf. What lies beyond 1e30 is divided by four, which keeps the order of
  /// the values: in a row that hides every key, the lowest float must still win over -inf.
  std::string within_range(const std::string& mask, std::size_t rank) {
    const std::string usual = clip(mask, 1e30F);
    // 0, or NaN in a row whose Softmax is NaN, such as one that is all -inf.
    std::string excess = graph_.compute(
        "Mul",
        {graph_.compute("Softmax", {mask}, integer_attribute("axis", std::int64_t(rank) - 1)),
         number(0)});
    excess = graph_.compute("Sub", {graph_.compute("Add", {excess, mask}), usual});
    excess = graph_.compute("Mul", {excess, number(0.25F)});
    return clip(graph_.compute("Add", {excess, usual}), 2e38F);
  }

  /// The operator broadcasts a bias over the batch and the heads only. Layers share the result.
  const std::string& square_mask(const std::string& mask, const std::string& x) {
    const Dim length = graph_[x].shape->at(1);
    std::string& square = squares_[{mask, length.value, length.symbol}];
    if (!square.empty()) return square;
    const Dims shape = graph_[mask].shape.value_or(Dims());
    square = shape.empty() ? mask : within_range(mask, shape.size());
    if (shape.size() == 4 && shape[2] == length && shape[3] == length) return square;
    const std::string sides =
        graph_.compute("Gather", {graph_.compute("Shape", {x}), graph_.integers({1, 1})});
    square = graph_.compute("Expand", {square, joined({graph_.integers({1, 1}), sides}, 0)});
    if (shape.empty()) square = within_range(square, 4);
    return square;
  }

  Graph& graph_;
  std::map<std::tuple<std::string, std::int64_t, int>, std::string> squares_;
};

}  // namespace

int fuse_attention(Graph& graph) {
  AttentionWriter writer(graph);
  return graph.sweep([&](const Node& node) {
    const auto attention = node.is("Reshape") ? find_attention(graph, node) : std::nullopt;
    if (attention) writer.write(*attention, node.output());
    return attention.has_value();
  });
}

}  // namespace ortlane::rewrite
