// Attention operators, spelled out as their products and softmax. A later pass fuses those again,
// as it does for a graph that has them spelled out already.

#include <cmath>
#include <limits>

#include "compiler/lowering/builder.h"

namespace ortlane::compiler {
namespace {

/// From [batch, tokens, heads * size] to [batch, heads, tokens, size].
Operand split_heads(Builder& builder, const Operand& x, std::int64_t heads) {
  if (x.rank() == 4) return x;
  require(x.rank() == 3 && heads > 0, "has an input of another rank than it expects");
  return builder.transpose(
      builder.reshape(x, {x.shape[0], x.shape[1], heads, fixed(x.shape[2]) / heads}), {0, 2, 1, 3});
}

Operand merge_heads(Builder& builder, const Operand& x) {
  return builder.reshape(builder.transpose(x, {0, 2, 1, 3}),
                         {x.shape[0], x.shape[2], x.shape[1] * x.shape[3]});
}

/// The columns from `first` on, `count` of them, with their part of `bias`, which may be left out.
Operand columns_of(Builder& builder, const Operand& x, std::int64_t first, const Index& count,
                   const Operand& bias, std::int64_t first_bias) {
  return builder.map(x.dtype, with(x.shape, 2, count), [&](const Indices& at) {
    const Expr value = builder.at(x, with(at, 2, at[2] + first));
    return bias ? value + builder.at(bias, {at[2] + first_bias}) : value;
  });
}

struct Heads {
  Operand query, key, value;

  void prepend(Builder& builder, const Operand& past_key, const Operand& past_value) {
    if (past_key) key = builder.concatenate({past_key, key}, 2);
    if (past_value) value = builder.concatenate({past_value, value}, 2);
  }

  /// `adjust` gets each scaled score, with its batch, head, query and key.
  Operand attend(NodeContext& ctx, const Builder::Finish& adjust) const {
    float scale = ctx.node.number("scale", 0);
    if (scale == 0) scale = 1 / std::sqrt(static_cast<float>(fixed(query.shape[3])));
    const std::int64_t sharing = fixed(query.shape[1]) / fixed(key.shape[1]);
    const auto repeated = [&](const Operand& x) {
      return ctx->map(x.dtype, with(x.shape, 1, query.shape[1]),
                      [&](const Indices& at) { return ctx->at(x, with(at, 1, at[1] / sharing)); });
    };
    const Operand scores = matrix_product(
        ctx.builder, query, ctx->transpose(repeated(key), {0, 1, 3, 2}), DType::float32,
        [&](const Expr& sum, const Indices& at) { return adjust(sum * scale, at); });
    const Operand exact = softmax(ctx.builder, scores);
    const Operand weights =
        ctx->map(value.dtype, exact.shape, [&](const Indices& at) { return ctx->at(exact, at); });
    return matrix_product(ctx.builder, weights, repeated(value), query.dtype);
  }
};

Expr is_in_the_past(const Indices& at, const Index& past) {
  return compute(Op::less_equal, {integer(at[3]), integer(at[2] + past)});
}

void lower_standard_attention(NodeContext& ctx) {
  const ir::Node& node = ctx.node;
  require(!ctx.has(6), "takes a count of valid keys");
  const std::int64_t key_heads = node.integer("kv_num_heads", 0);
  Heads heads{split_heads(ctx.builder, ctx[0], node.integer("q_num_heads", 0)),
              split_heads(ctx.builder, ctx[1], key_heads),
              split_heads(ctx.builder, ctx[2], key_heads)};
  heads.prepend(ctx.builder, ctx.optional(4), ctx.optional(5));
  require(!ctx.has(3) || ctx->sizes().is_equal(ctx[3].shape.back(), heads.key.shape[2]),
          "has a mask that is too short");
  const float cap = node.number("softcap", 0);
  const Expr hidden = -std::numeric_limits<float>::infinity();
  const auto masked = [&](Expr score, const Indices& at) {
    if (ctx.has(3)) {
      const Expr mask = ctx->at(ctx[3], at);
      score = ctx[3].dtype == DType::boolean ? select(mask, score, hidden) : score + mask;
    }
    if (node.integer("is_causal", 0) == 0) return score;
    return select(is_in_the_past(at, ctx.has(4) ? ctx[4].shape.at(2) : 0), score, hidden);
  };
  Operand y = heads.attend(ctx, [&](const Expr& score, const Indices& at) {
    return masked(cap > 0 ? compute(Op::tanh, {score / cap}) * cap : score, at);
  });
  if (ctx.has(3)) {
    // This operator gives zeros for a row that hides every key.
    const Operand best = ctx->reduce(
        Reduction::maximum, DType::float32,
        with(ctx->broadcast(ctx[3].shape, {1, 1, y.shape[2], 1}), 3, 1), {heads.key.shape[2]},
        [&](const Indices& at, const Indices& key) { return masked(0.0F, with(at, 3, key[0])); });
    y = ctx->map(y.dtype, y.shape, [&](const Indices& at) {
      return select(compute(Op::equal, {ctx->at(best, at), hidden}), zero(y.dtype), ctx->at(y, at));
    });
  }
  ctx.outputs = {ctx[0].rank() == 3 ? merge_heads(ctx.builder, y) : y, heads.key, heads.value};
}

/// What com.microsoft's Attention and MultiHeadAttention do once they have their heads.
Operand attend_with_padding(NodeContext& ctx, const Heads& heads, const Operand& mask,
                            const Operand& bias) {
  const Index keys = heads.key.shape[2];
  require(!mask || mask.shape == Sizes{heads.key.shape[0]} ||
              ((mask.rank() == 2 || mask.rank() == 3) &&
               ctx->sizes().is_equal(mask.shape.back(), keys)),
          "has a form of mask that is not compiled");
  ctx->broadcast(bias.shape, with(heads.query.shape, 3, keys));
  const float filter = ctx.node.number("mask_filter_value", -10000);
  const Operand y = heads.attend(ctx, [&](Expr score, const Indices& at) {
    if (bias) score = score + ctx->at(bias, at);
    if (mask.rank() == 1) {
      score = select(less(integer(at[3]), ctx->at(mask, {at[0]})), score, score + filter);
    } else if (mask) {
      const Indices from = mask.rank() == 2 ? Indices{at[0], at[3]} : Indices{at[0], at[2], at[3]};
      score = select(less(integer(0), ctx->at(mask, from)), score, score + filter);
    }
    if (ctx.node.integer("unidirectional", 0) == 0) return score;
    return select(is_in_the_past(at, keys - heads.query.shape[2]), score,
                  std::numeric_limits<float>::lowest());
  });
  return merge_heads(ctx.builder, y);
}

void lower_multi_head_attention(NodeContext& ctx) {
  require(ctx[0].rank() == 3 && ctx[1].rank() <= 4 && !ctx.has(8),
          "has packed inputs or a shared cache");
  std::int64_t first_bias = 0;
  const auto heads_of = [&](const Operand& x) {
    if (x.rank() == 4) return x;
    const Operand biased =
        columns_of(ctx.builder, x, 0, x.shape.at(2), ctx.optional(3), first_bias);
    first_bias += fixed(x.shape[2]);
    return split_heads(ctx.builder, biased, ctx.node.integer("num_heads", 0));
  };
  Heads heads{heads_of(ctx[0]), heads_of(ctx[1]), heads_of(ctx[2])};
  heads.prepend(ctx.builder, ctx.optional(6), ctx.optional(7));
  ctx.outputs = {attend_with_padding(ctx, heads, ctx.optional(4), ctx.optional(5)), heads.key,
                 heads.value};
}

void lower_packed_attention(NodeContext& ctx) {
  require(!ctx.has(4) && ctx.node.integer("do_rotary", 0) == 0, "has a cache or rotates its heads");
  const Operand all = matrix_product(ctx.builder, ctx[0], ctx[1], ctx[0].dtype);
  const Shape widths =
      ctx.integers("qkv_hidden_sizes").value_or(Shape(3, fixed(all.shape.at(2)) / 3));
  std::int64_t first = 0;
  const auto heads_of = [&](std::int64_t width) {
    const Operand own = columns_of(ctx.builder, all, first, width, ctx.optional(2), first);
    first += width;
    return split_heads(ctx.builder, own, ctx.node.integer("num_heads", 0));
  };
  const Heads heads{heads_of(widths.at(0)), heads_of(widths.at(1)), heads_of(widths.at(2))};
  ctx.give(attend_with_padding(ctx, heads, ctx.optional(3), ctx.optional(5)));
}

/// Rotates the first `2 * half` elements of each head. `angle` looks up a table for one pair.
Operand rotated(
    Builder& builder, const Operand& x, std::int64_t half, bool is_interleaved,
    const std::function<Expr(bool wants_sine, const Indices& at, const Index& pair)>& angle) {
  return builder.map(x.dtype, x.shape, [&](const Indices& at) {
    const Index pair = (is_interleaved ? at[3] / 2 : at[3]) % half;
    const Index second = (is_interleaved ? at[3] : at[3] / half) % 2;
    const Expr own = builder.at(x, at);
    const Index partner = at[3] + (second * -2 + 1) * (is_interleaved ? 1 : half);
    const Expr turned = builder.at(x, with(at, 3, partner)) * angle(true, at, pair);
    const Expr kept = own * angle(false, at, pair);
    return select(in_range(at[3], 2 * half),
                  select(in_range(second, 1), kept - turned, kept + turned), own);
  });
}

void lower_rotary_embedding(NodeContext& ctx) {
  const bool is_standard = ctx.node.is("RotaryEmbedding");
  const std::size_t cosines = is_standard ? 1 : 2;
  const Operand positions = ctx.optional(is_standard ? 3 : 1);
  require(ctx.node.integer("is_packed_batching", 0) == 0, "has packed inputs");
  const std::int64_t stated = ctx.node.integer("rotary_embedding_dim", 0);
  const std::int64_t half = stated > 0 ? stated / 2 : fixed(ctx[cosines].shape.back());
  std::int64_t heads = ctx.node.integer("num_heads", 0);
  if (heads == 0) heads = fixed(ctx[0].shape.back()) / (2 * half);
  const Operand x = split_heads(ctx.builder, ctx[0], heads);
  ctx->broadcast({x.shape[0], x.shape[2]},
                 positions ? positions.shape : part(ctx[cosines].shape, 0, 2));
  const auto angle = [&](bool wants_sine, const Indices& at, const Index& pair) {
    const Operand& table = ctx[wants_sine ? cosines + 1 : cosines];
    if (!positions) return ctx->at(table, {at[0], at[2], pair});
    // A single position is that of the first token.
    const Expr position = positions.size() == 1 ? ctx->at(positions, {}) + integer(at[2])
                                                : ctx->at(positions, {at[0], at[2]});
    return gathered(ctx.builder, table, {0, pair}, 0, position);
  };
  const Operand y = rotated(ctx.builder, x, half, ctx.node.integer("interleaved", 0) != 0, angle);
  ctx.give(ctx[0].rank() == 3 ? merge_heads(ctx.builder, y) : y);
}

/// Only for a prompt, with no cache to read. Input 5 has each sequence's length, less one.
void lower_group_query_attention(NodeContext& ctx) {
  const ir::Node& node = ctx.node;
  require(!ctx.has(3) || ctx[3].size() == 0, "reads a cache");
  require(ctx.inputs.size() <= 9 && node.integer("smooth_softmax", 0) <= 0,
          "has a form that is not compiled");
  const std::int64_t query_heads = node.integer("num_heads", 0);
  const std::int64_t key_heads = node.integer("kv_num_heads", 0);
  const std::int64_t size =
      fixed(ctx[0].shape.at(2)) / (query_heads + (ctx.has(1) ? 0 : 2 * key_heads));
  require(ctx->sizes().is_equal(ctx.sizes({}, 6).value().at(0), ctx[0].shape[1]), "reads a cache");
  const auto heads_of = [&](std::size_t input, std::int64_t first, std::int64_t count) {
    const Operand own = ctx.has(1)
                            ? ctx[input]
                            : columns_of(ctx.builder, ctx[0], first * size, count * size, {}, 0);
    Operand split = split_heads(ctx.builder, own, count);
    if (input == 2 || node.integer("do_rotary", 0) == 0) return split;
    require(!ctx->sizes().is_less(ctx[7].shape.at(0), split.shape[2]),
            "has more tokens than positions");
    return rotated(ctx.builder, split, fixed(ctx[7].shape.back()),
                   node.integer("rotary_interleaved", 0) != 0,
                   [&](bool wants_sine, const Indices& at, const Index& pair) {
                     return ctx->at(ctx[wants_sine ? 8 : 7], {at[2], pair});
                   });
  };
  const Heads heads{heads_of(0, 0, query_heads), heads_of(1, query_heads, key_heads),
                    heads_of(2, query_heads + key_heads, key_heads)};
  const Operand lasts = ctx->reshape(ctx[5], {ctx[5].size()});
  const float cap = node.number("softcap", 0);
  const std::int64_t window = node.integer("local_window_size", -1);
  const Operand y = heads.attend(ctx, [&](const Expr& score, const Indices& at) {
    Expr is_seen = in_range(at[2] - at[3], window >= 0 ? window : heads.key.shape[2].max());
    is_seen = is_seen & compute(Op::less_equal, {integer(at[3]), ctx->at(lasts, {at[0]})});
    return select(is_seen, cap > 0 ? compute(Op::tanh, {score / cap}) * cap : score,
                  -std::numeric_limits<float>::infinity());
  });
  ctx.outputs = {merge_heads(ctx.builder, y), heads.key, heads.value};
}

void lower_embed_layer_norm(NodeContext& ctx) {
  const Sizes& tokens = ctx[0].shape;
  require(ctx.has(8) || !ctx->sizes().is_less(ctx[3].shape.at(0), tokens.at(1)),
          "has more tokens than positions");
  const Operand sum =
      ctx->map(ctx[2].dtype, joined(tokens, {ctx[2].shape.at(1)}), [&](const Indices& at) {
        const Indices token = part(at, 0, 2);
        const auto row = [&](std::size_t table, const Expr& index) {
          return gathered(ctx.builder, ctx[table], {0, at.at(2)}, 0, index);
        };
        Expr value = row(2, ctx->at(ctx[0], token));
        if (ctx.has(1)) value = value + row(4, ctx->at(ctx[1], token));
        return value + row(3, ctx.has(8) ? ctx->at(ctx[8], token) : integer(at[1]));
      });
  // On CUDA, a row's length is the place of the first zero in its mask.
  const auto end = [&](const Indices& at, const Indices& token) {
    if (!ctx.has(7)) return integer(0);
    const Expr is_zero = compute(Op::equal, {ctx->at(ctx[7], {at[0], token[0]}), integer(0)});
    return select(is_zero, integer(token[0]), integer(tokens[1]));
  };
  ctx.outputs = {
      layer_norm(ctx.builder, sum, ctx[5], ctx[6], 2, ctx.node.number("epsilon", 1e-12F)),
      ctx->reduce(Reduction::minimum, DType::int32, {tokens[0]}, {tokens[1]}, end), sum};
}

constexpr Lowering kAttentionLowerings[] = {
    {"Attention", lower_standard_attention},
    {"ms.Attention", lower_packed_attention},
    {"ms.GroupQueryAttention", lower_group_query_attention},
    {"ms.MultiHeadAttention", lower_multi_head_attention},
    {"RotaryEmbedding ms.RotaryEmbedding", lower_rotary_embedding},
    {"ms.EmbedLayerNormalization", lower_embed_layer_norm},
};

}  // namespace

Lowerings attention_lowerings() { return kAttentionLowerings; }

}  // namespace ortlane::compiler
