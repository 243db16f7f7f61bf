// Matrix multiplications, and the recurrent and attention layers that are built on them.

#include <algorithm>
#include <map>

#include "ir/rules/rules.h"

namespace ortlane::ir {
namespace {

SymShape operand(InferenceContext& ctx, std::size_t input, std::string_view transposed) {
  SymShape shape = ctx.shape(input);
  if (ctx.integer(transposed, 0) != 0 && shape.size() >= 2) {
    std::swap(shape.back(), shape[shape.size() - 2]);
  }
  return shape;
}

/// Of input 0 and input `right`, as NumPy multiplies.
SymShape matmul_shape(InferenceContext& ctx, std::size_t right) {
  if (ctx.integer("transBatchA", 0) != 0 || ctx.integer("transBatchB", 0) != 0) {
    throw CannotInfer("transposes the leading axes");
  }
  const SymShape a = operand(ctx, 0, "transA");
  const SymShape b = operand(ctx, right, "transB");
  ctx.across(a.at(a.size() - 1));
  ctx.across(b.at(b.size() < 2 ? 0 : b.size() - 2));
  const auto stack = [](const SymShape& shape) {
    return part(shape, 0, std::max<std::size_t>(shape.size(), 2) - 2);
  };
  SymShape shape = ctx.broadcast(stack(a), stack(b));
  if (a.size() >= 2) shape.push_back(a[a.size() - 2]);
  if (b.size() >= 2) shape.push_back(b.back());
  return shape;
}

void gemm(InferenceContext& ctx) {
  const SymShape shape = matmul_shape(ctx, 1);
  ctx.set_output(ctx.has(2) ? ctx.broadcast(shape, ctx.shape(2)) : shape);
}

/// The other inputs are scales, zero points and biases. Those in `for_columns` may be lists with an
/// entry for each column of the result.
void quantized(InferenceContext& ctx, std::size_t right,
               std::initializer_list<std::size_t> for_columns) {
  const SymShape shape = matmul_shape(ctx, right);
  for (std::size_t input = 1; input < ctx.input_count(); ++input) {
    if (input == right || ctx.is_single(input)) continue;
    const bool by_column =
        std::ranges::count(for_columns, input) > 0 && ctx.shared_shape(input).size() == 1;
    ctx.across(part(shape, by_column ? shape.size() - 1 : 0));
  }
  ctx.set_output(shape);
}

void dynamic_quantized(InferenceContext& ctx) {
  if (ctx.info(0).row_axis()) ctx.flag("takes one scale from all the rows");
  ctx.set_output(matmul_shape(ctx, 1));
}

void packed_weights(InferenceContext& ctx) {
  SymShape shape = ctx.shape(0);
  ctx.across(shape.at(shape.size() - 1));
  shape.back() = ctx.integer("N", 0);
  ctx.set_output(shape);
}

/// One label for each axis. Those under an ellipsis are negative, and count from its end.
std::vector<int> einsum_labels(std::string_view term, std::size_t rank) {
  const std::size_t dots = term.find("...");
  if (dots == std::string_view::npos) return {term.begin(), term.end()};
  std::vector<int> labels(term.begin(), term.begin() + dots);
  for (auto label = std::ssize(term) - 3 - static_cast<std::ptrdiff_t>(rank); label < 0; ++label) {
    labels.push_back(static_cast<int>(label));
  }
  labels.insert(labels.end(), term.begin() + dots + 3, term.end());
  return labels;
}

void einsum(InferenceContext& ctx) {
  std::string equation(ctx.node().text("equation", ""));
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  std::string_view terms = std::string_view(equation).substr(0, arrow);
  std::map<int, SymDim> sizes;
  std::map<int, int> uses;
  for (std::size_t input = 0; input < ctx.input_count(); ++input) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const SymShape& shape = ctx.shape(input);
    const auto labels = einsum_labels(term, shape.size());
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const int label = labels.at(axis);
      if (std::ranges::count(labels, label) > 1) ctx.across(shape[axis]);
      sizes[label] = ctx.broadcast(sizes[label], shape[axis]);
      ++uses[label];
    }
  }
  std::vector<int> kept;
  for (const auto& [label, count] : uses) {
    if (label < 0 || (count == 1 && arrow == std::string::npos)) kept.push_back(label);
  }
  if (arrow != std::string::npos) {
    const std::string_view term = std::string_view(equation).substr(arrow + 2);
    kept = einsum_labels(term, kept.size() + term.size() - 3);
  }
  SymShape shape;
  for (const int label : kept) shape.push_back(sizes.at(label));
  for (const auto& [label, size] : sizes) {
    if (std::ranges::count(kept, label) == 0) ctx.across(size);
  }
  ctx.set_output(shape);
}

/// The size of `axis`, which has one entry for each sample in every one of `inputs` that is given.
SymDim common_samples(InferenceContext& ctx, SymDim count,
                      std::initializer_list<std::size_t> inputs, std::size_t axis = 0) {
  for (const std::size_t input : inputs) {
    if (!ctx.has(input)) continue;
    const SymShape& shape = ctx.shape(input);
    ctx.across(joined(part(shape, 0, axis), part(shape, axis + 1)));
    count = ctx.match(count, shape.at(axis));
  }
  return count;
}

/// For an input whose first axis has an entry for each sample, or one for all.
void per_sample_or_shared(InferenceContext& ctx, const SymDim& count, std::size_t input) {
  if (ctx.has(input) && ctx.shared_shape(input).at(0) != 1) common_samples(ctx, count, {input});
}

void recurrent(InferenceContext& ctx) {
  const std::size_t axis = ctx.integer("layout", 0) == 0 ? 1 : 0;
  const SymShape& x = ctx.shape(0);
  const SymDim count = common_samples(ctx, common_samples(ctx, x.at(axis), {4}), {0, 5, 6}, axis);
  const SymDim directions = ctx.node().text("direction", "") == "bidirectional" ? 2 : 1;
  const SymDim hidden = ctx.shared_shape(2).at(2);
  ctx.set_output(axis == 1 ? SymShape{x[0], directions, count, hidden}
                           : SymShape{count, x.at(1), directions, hidden});
  const SymShape state =
      axis == 1 ? SymShape{directions, count, hidden} : SymShape{count, directions, hidden};
  ctx.set_output(state, 1);
  ctx.set_output(state, 2);
}

void set_attention_outputs(InferenceContext& ctx, const SymDim& count, std::size_t caches) {
  ctx.set_output({count, ctx.shape(0).at(1), SymDim::unknown()});
  for (std::size_t output = 1; output <= caches; ++output) {
    ctx.set_output({count, SymDim::unknown(), SymDim::unknown(), SymDim::unknown()}, output);
  }
}

void packed_attention(InferenceContext& ctx) {
  const SymDim count = common_samples(ctx, ctx.shape(0).at(0), {0, 3});
  common_samples(ctx, count, {4}, 1);
  per_sample_or_shared(ctx, count, 5);
  const bool is_even =
      ctx.node().attribute("qkv_hidden_sizes") == nullptr && ctx.info(1).rank() == 2;
  const auto width = is_even ? ctx.shared_shape(1)[1].over(3) : std::nullopt;
  ctx.set_output({count, ctx.shape(0).at(1), width.value_or(SymDim::unknown())});
  ctx.set_output({2, count, SymDim::unknown(), SymDim::unknown(), SymDim::unknown()}, 1);
}

void multi_head_attention(InferenceContext& ctx) {
  if (ctx.has(9)) throw CannotInfer("reads the caches of other beams");
  const SymDim count = common_samples(ctx, ctx.shape(0).at(0), {0, 1, 2, 4, 6, 7});
  per_sample_or_shared(ctx, count, 5);
  set_attention_outputs(ctx, count, 2);
}

void standard_attention(InferenceContext& ctx) {
  const SymShape& query = ctx.shape(0);
  const SymDim count = common_samples(ctx, query.at(0), {0, 1, 2, 4, 5, 6});
  if (ctx.has(3) && ctx.shared_shape(3).size() == 4) per_sample_or_shared(ctx, count, 3);
  set_attention_outputs(ctx, count, 3);
  if (query.size() == 4) ctx.set_output({count, query[1], query[2], ctx.shape(2).at(3)});
}

void embed_layer_normalization(InferenceContext& ctx) {
  const SymShape& ids = ctx.shape(0);
  const SymDim count = common_samples(ctx, ids.at(0), {0, 1, 7});
  per_sample_or_shared(ctx, count, 8);
  const SymShape shape{count, ids.at(1), ctx.shared_shape(2).at(1)};
  ctx.set_output(shape);
  ctx.set_output({count}, 1);
  ctx.set_output(shape, 2);
}

void rotary_embedding(InferenceContext& ctx) {
  const SymShape& shape = samples(ctx, 0);
  if (ctx.op() != "RotaryEmbedding") {
    per_sample_or_shared(ctx, shape.at(0), 1);
  } else if (ctx.has(3)) {
    common_samples(ctx, shape.at(0), {3});
  } else {
    common_samples(ctx, shape.at(0), {1, 2});
  }
  ctx.set_output(shape);
}

constexpr RuleEntry kMatmulRules[] = {
    {"MatMul Gemm ms.FusedGemm ms.FusedMatMul ms.TransposeMatMul", gemm, like<0, 1>},
    {"MatMulInteger", [](InferenceContext& ctx) { quantized(ctx, 1, {3}); }, always<DType::int32>},
    {"QLinearMatMul", [](InferenceContext& ctx) { quantized(ctx, 3, {4, 5}); }, like<7>},
    {"ms.MatMulIntegerToFloat", [](InferenceContext& ctx) { quantized(ctx, 1, {3, 5, 6}); },
     like<2>},
    {"ms.QGemm", [](InferenceContext& ctx) { quantized(ctx, 3, {4, 5, 6}); }, like<8>},
    {"ms.DynamicQuantizeMatMul", dynamic_quantized},
    {"ms.MatMulBnb4 ms.MatMulNBits", packed_weights},
    {"Einsum", einsum},
    {"GRU LSTM RNN", recurrent},
    {"Attention", standard_attention, first_output<like<0>>},
    {"ms.Attention", packed_attention, like<0, 1>},
    {"ms.MultiHeadAttention", multi_head_attention},
    {"ms.EmbedLayerNormalization", embed_layer_normalization, first_output<like<2>>},
    {"RotaryEmbedding ms.RotaryEmbedding", rotary_embedding},
};

}  // namespace

RuleTable matmul_rules() { return kMatmulRules; }

}  // namespace ortlane::ir
