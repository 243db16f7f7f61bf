// Reductions, softmax and normalisations.

#include <algorithm>
#include <numeric>

#include "compiler/lowering/builder.h"

namespace ortlane::compiler {
namespace {

using Transform = std::function<Expr(const Expr& value, const Indices& at)>;

/// Some axes of a tensor, to reduce over. Results keep those axes, with a size of 1.
class ReducedAxes {
 public:
  ReducedAxes(Builder& builder, Operand x, std::vector<std::size_t> axes)
      : builder_(builder), x_(std::move(x)), axes_(std::move(axes)), kept_(x_.shape) {
    std::ranges::sort(axes_);
    axes_.erase(std::ranges::unique(axes_).begin(), axes_.end());
    for (const std::size_t axis : axes_) over_.push_back(std::exchange(kept_.at(axis), 1));
  }

  static ReducedAxes from(Builder& builder, const Operand& x, std::size_t first) {
    std::vector<std::size_t> axes(x.rank() - first);
    std::iota(axes.begin(), axes.end(), first);
    return {builder, x, axes};
  }

  Expr count() const { return cast(integer(count_of(over_)), DType::float32); }

  Operand reduce(Reduction reduction, DType dtype, const Transform& each = {},
                 const Builder::Finish& finish = {}) const {
    const auto term = [&](Indices at, const Indices& step) {
      for (std::size_t index = 0; index < axes_.size(); ++index) at[axes_[index]] = step[index];
      return each ? each(builder_.at(x_, at), at) : builder_.at(x_, at);
    };
    return builder_.reduce(reduction, dtype, kept_, over_, term, finish);
  }

  /// In float32.
  Operand mean(const Transform& each = {}, const Builder::Finish& finish = {}) const {
    return reduce(Reduction::sum, DType::float32, each, [&](const Expr& sum, const Indices& at) {
      return finish ? finish(sum / count(), at) : sum / count();
    });
  }

  /// Drops the reduced axes, unless the node keeps them.
  Operand as_result(const ir::Node& node, const Operand& result) const {
    if (node.integer("keepdims", 1) != 0) return result;
    Sizes shape = kept_;
    for (const std::size_t axis : axes_) shape[axis] = -1;
    std::erase(shape, Index(-1));
    return builder_.reshape(result, shape);
  }

 private:
  Builder& builder_;
  Operand x_;
  std::vector<std::size_t> axes_;
  Sizes kept_;
  Sizes over_;
};

Expr square(const Expr& x) { return x * x; }

Builder::Finish inverse_deviation(float epsilon) {
  return [=](const Expr& variance, const Indices&) {
    return 1.0F / compute(Op::sqrt, {variance + epsilon});
  };
}

void lower_reduce(NodeContext& ctx) {
  const Operand& x = ctx[0];
  const ir::Node& node = ctx.node;
  std::vector<std::size_t> listed;
  for (const std::int64_t axis : ctx.integers("axes", 1).value_or(ir::Integers{})) {
    listed.push_back(axis_of(axis, x.rank()));
  }
  const bool is_global = node.op.starts_with("Global");
  const ReducedAxes axes = listed.empty() && node.integer("noop_with_empty_axes", 0) == 0
                               ? ReducedAxes::from(ctx.builder, x, is_global ? 2 : 0)
                               : ReducedAxes(ctx.builder, x, listed);
  Reduction reduction = Reduction::sum;
  if (node.is("ReduceMax GlobalMaxPool")) reduction = Reduction::maximum;
  if (node.is("ReduceMin")) reduction = Reduction::minimum;
  if (node.is("ReduceProd")) reduction = Reduction::product;
  const auto each = [&](const Expr& value, const Indices&) {
    if (node.is("ReduceL1")) return compute(Op::abs, {value});
    return node.is("ReduceL2 ReduceSumSquare") ? square(value) : value;
  };
  const auto finish = [&](const Expr& result, const Indices&) {
    if (node.is("ReduceMean GlobalAveragePool")) return result / axes.count();
    if (node.is("ReduceL2")) return compute(Op::sqrt, {cast(result, DType::float32)});
    return node.is("ReduceLogSum") ? compute(Op::log, {cast(result, DType::float32)}) : result;
  };
  ctx.give(axes.as_result(node, axes.reduce(reduction, x.dtype, each, finish)));
}

void lower_arg_extreme(NodeContext& ctx) {
  const std::size_t axis = axis_of(ctx.node.integer("axis", 0), ctx[0].rank());
  const ReducedAxes axes(ctx.builder, ctx[0], {axis});
  const Operand extreme =
      axes.reduce(ctx.node.is("ArgMax") ? Reduction::maximum : Reduction::minimum, ctx[0].dtype);
  require(ctx.node.integer("select_last_index", 0) == 0, "selects the last index");
  const std::int64_t size = ctx[0].shape[axis].max();
  // Which index a row with NaN gives is not defined. Here it is the first NaN's.
  const auto place = [&](const Expr& value, const Indices& at) {
    const Expr is_number = compute(Op::equal, {value, value});
    const Expr is_extreme = compute(Op::equal, {value, ctx->at(extreme, at)});
    return select(select(is_number, is_extreme, boolean(true)), integer(at[axis]), integer(size));
  };
  ctx.give(axes.as_result(ctx.node, axes.reduce(Reduction::minimum, DType::int64, place)));
}

/// Each element sums its whole axis under a mask. That suits the positions which a text encoder
/// counts from its tokens, and the edges of a few bins.
void lower_cumulative_sum(NodeContext& ctx) {
  constexpr std::int64_t kMaxTerms = std::int64_t{1} << 24;
  const Operand& x = ctx[0];
  const std::size_t axis = axis_of(ctx.known(1).at(0).integer, x.rank());
  // ONNX Runtime's order of summation is kept where it can be.
  require(!is_float(x.dtype) || !ctx.may_stay_with_runtime, "sums floats");
  require(x.size().max() * x.shape[axis].max() <= kMaxTerms, "has too long an axis");
  const std::int64_t direction = ctx.node.integer("reverse", 0) != 0 ? -1 : 1;
  const std::int64_t gap = ctx.node.integer("exclusive", 0) != 0 ? 1 : 0;
  const auto term = [&](const Indices& at, const Indices& other) {
    const Expr counts = in_range((at[axis] - other[0]) * direction - gap, x.shape[axis].max());
    return select(counts, ctx->at(x, with(at, axis, other[0])), zero(x.dtype));
  };
  ctx.give(ctx->reduce(Reduction::sum, x.dtype, x.shape, {x.shape[axis]}, term));
}

Operand softmax_along(Builder& builder, const Operand& x, std::size_t axis, bool as_log) {
  const ReducedAxes axes(builder, x, {axis});
  const Operand top = axes.reduce(Reduction::maximum, DType::float32);
  const auto shifted = [&](const Indices& at) { return builder.at(x, at) - builder.at(top, at); };
  const Operand powers = builder.map(
      DType::float32, x.shape, [&](const Indices& at) { return compute(Op::exp, {shifted(at)}); });
  const auto finish = [&](const Expr& sum, const Indices&) {
    return as_log ? compute(Op::log, {sum}) : 1.0F / sum;
  };
  const Operand total =
      ReducedAxes(builder, powers, {axis}).reduce(Reduction::sum, DType::float32, {}, finish);
  Operand result = builder.map(x.dtype, x.shape, [&](const Indices& at) {
    return as_log ? shifted(at) - builder.at(total, at)
                  : builder.at(powers, at) * builder.at(total, at);
  });
  if (!as_log && axis + 1 == x.rank() && builder.elements(result) == nullptr) {
    builder.last_loop().softmax_of = x.id;
  }
  return result;
}

/// Before opset 13, and in BiasSoftmax, all axes from `axis` on count as one.
Operand flat_softmax(NodeContext& ctx, const Operand& x, std::size_t axis) {
  const Sizes rows = joined(part(x.shape, 0, axis), {count_of(part(x.shape, axis))});
  const bool as_log = ctx.node.is("LogSoftmax");
  return ctx->reshape(softmax_along(ctx.builder, ctx->reshape(x, rows), axis, as_log), x.shape);
}

void lower_softmax(NodeContext& ctx) {
  const std::size_t axis =
      axis_of(ctx.node.integer("axis", ctx.opset < 13 ? 1 : -1), ctx[0].rank());
  ctx.give(ctx.opset < 13 ? flat_softmax(ctx, ctx[0], axis)
                          : softmax_along(ctx.builder, ctx[0], axis, ctx.node.is("LogSoftmax")));
}

void lower_bias_softmax(NodeContext& ctx) {
  require(ctx->broadcast(ctx[0].shape, ctx[1].shape) == ctx[0].shape,
          "has a bias of another shape");
  const Operand sum = ctx->map(ctx[0].dtype, ctx[0].shape, [&](const Indices& at) {
    return ctx->at(ctx[0], at) + ctx->at(ctx[1], at);
  });
  ctx.give(flat_softmax(ctx, sum, axis_of(ctx.node.integer("axis", 1), sum.rank())));
}

void lower_lp_norm(NodeContext& ctx) {
  const bool is_l2 = ctx.node.integer("p", 2) == 2;
  const ReducedAxes axes(ctx.builder, ctx[0],
                         {axis_of(ctx.node.integer("axis", -1), ctx[0].rank())});
  const Operand length = axes.reduce(
      Reduction::sum, DType::float32,
      [&](const Expr& x, const Indices&) { return is_l2 ? square(x) : compute(Op::abs, {x}); },
      [&](const Expr& sum, const Indices&) { return is_l2 ? compute(Op::sqrt, {sum}) : sum; });
  ctx.give(ctx->map(ctx[0].dtype, ctx[0].shape, [&](const Indices& at) {
    const Expr own = ctx->at(length, at);
    return select(compute(Op::equal, {own, 0.0F}), 0.0F, ctx->at(ctx[0], at) / own);
  }));
}

void lower_layer_norm(NodeContext& ctx) {
  const std::size_t axis = axis_of(ctx.node.integer("axis", -1), ctx[0].rank());
  ctx.give(layer_norm(ctx.builder, ctx[0], ctx[1], ctx.optional(2), axis,
                      ctx.node.number("epsilon", 1e-5F), ctx.node.is("LayerNormalization")));
}

void lower_skip_layer_norm(NodeContext& ctx) {
  const bool is_full = ctx.node.is("com.microsoft.SkipLayerNormalization");
  const std::size_t bias = is_full ? 4 : 3;
  const Sizes shape = ctx->broadcast(ctx[0].shape, ctx[1].shape);
  const Operand sum = ctx->map(ctx[0].dtype, shape, [&](const Indices& at) {
    const Expr own = ctx->at(ctx[0], at);
    return (ctx.has(bias) ? own + ctx->at(ctx[bias], at) : own) + ctx->at(ctx[1], at);
  });
  ctx.outputs = {layer_norm(ctx.builder, sum, ctx[2], is_full ? ctx.optional(3) : Operand{},
                            sum.rank() - 1, ctx.node.number("epsilon", 1e-12F), is_full),
                 {},
                 {},
                 sum};
}

/// How many pixels of each channel one block should take.
std::int64_t pixels_per_chunk(std::int64_t pixels, std::int64_t channels) {
  constexpr std::int64_t kChunkElements = 8192;
  std::int64_t chunk = std::clamp<std::int64_t>(kChunkElements / channels, 1, pixels);
  while (pixels % chunk != 0) --chunk;
  return chunk >= 8 ? chunk : pixels;
}

/// Normalises each group of channels of each image. `affine` gets the channel with each value.
///
/// A group is too large for one block, and is not contiguous in NHWC. So each chunk of pixels
/// gets a mean and a variance for each channel, in two passes, and those are then combined.
Operand group_norm(Builder& builder, const Operand& x, std::int64_t groups, float epsilon,
                   const std::function<Expr(const Expr&, const Index&)>& affine) {
  require(x.size() != 0, "reduces over no elements");
  const Index images = x.shape.at(0);
  const std::int64_t channels = fixed(x.shape.at(1));
  const Index pixels = count_of(part(x.shape, 2));
  // If the image's size varies, its rows are the chunks.
  const Index chunk =
      pixels.constant() ? pixels_per_chunk(pixels.offset(), channels) : x.shape.back();
  const Index count =
      pixels.constant() ? pixels / chunk.offset() : count_of(part(x.shape, 2, x.rank() - 1));
  const Operand chunks =
      builder.transpose(builder.reshape(x, {images, channels, count, chunk}), {0, 2, 1, 3});
  const auto within = ReducedAxes::from(builder, chunks, 3);
  const Operand local_mean = within.mean();
  const Operand local_variance = within.mean([&](const Expr& value, const Indices& at) {
    return square(value - builder.at(local_mean, at));
  });

  const Sizes by_group{images, count, groups, channels / groups};
  const Operand variances = builder.reshape(local_variance, by_group);
  const ReducedAxes across(builder, builder.reshape(local_mean, by_group), {1, 3});
  const Operand mean = across.mean();
  const auto spread = [&](const Expr& value, const Indices& at) {
    return square(value - builder.at(mean, at)) + builder.at(variances, at);
  };
  const Operand factor = across.mean(spread, inverse_deviation(epsilon));
  return builder.map(x.dtype, x.shape, [&](const Indices& at) {
    const Indices group{at[0], 0, at[1] / (channels / groups), 0};
    return affine((builder.at(x, at) - builder.at(mean, group)) * builder.at(factor, group), at[1]);
  });
}

void lower_group_norm(NodeContext& ctx) {
  const std::int64_t groups = ctx.node.integer("num_groups", fixed(ctx[0].shape.at(1)));
  // Exporters write a group norm as an instance norm of the image in another shape.
  const Operand source = ctx->before_reshape(ctx[0]);
  const bool is_grouped_image = ctx.node.is("InstanceNormalization") && source.rank() > 2 &&
                                source.shape[0] == ctx[0].shape[0] && source.shape[1] % groups == 0;
  const Operand& x = is_grouped_image ? source : ctx[0];
  const std::int64_t sharing = fixed(x.shape[1]) / fixed(ctx[1].size());
  const auto affine = [&](const Expr& value, const Index& channel) {
    const Indices at{channel / sharing};
    return compute(Op::fma, {value, ctx->at(ctx[1], at), ctx->at(ctx[2], at)});
  };
  const float epsilon = ctx.node.number("epsilon", 1e-5F);
  ctx.give(ctx->reshape(group_norm(ctx.builder, x, groups, epsilon, affine), ctx[0].shape));
}

constexpr Lowering kReductionLowerings[] = {
    {"GlobalAveragePool GlobalMaxPool ReduceL1 ReduceL2 ReduceLogSum ReduceMax ReduceMean "
     "ReduceMin ReduceProd ReduceSum ReduceSumSquare",
     lower_reduce},
    {"ArgMax ArgMin", lower_arg_extreme},
    {"CumSum", lower_cumulative_sum},
    {"LogSoftmax Softmax", lower_softmax},
    {"ms.BiasSoftmax", lower_bias_softmax},
    {"LpNormalization", lower_lp_norm},
    {"LayerNormalization RMSNormalization SimplifiedLayerNormalization", lower_layer_norm},
    {"ms.SkipLayerNormalization ms.SkipSimplifiedLayerNormalization", lower_skip_layer_norm},
    {"GroupNormalization InstanceNormalization", lower_group_norm},
};

}  // namespace

Lowerings reduction_lowerings() { return kReductionLowerings; }

Operand softmax(Builder& builder, const Operand& x) {
  return softmax_along(builder, x, x.rank() - 1, false);
}

Operand layer_norm(Builder& builder, const Operand& x, const Operand& scale, const Operand& bias,
                   std::size_t axis, float epsilon, bool subtracts_mean) {
  builder.broadcast(x.shape, scale.shape);
  const auto axes = ReducedAxes::from(builder, x, axis);
  const Operand mean = subtracts_mean ? axes.mean() : builder.literal(DType::float32, {}, {{}});
  const Operand factor = axes.mean(
      [&](const Expr& value, const Indices& at) { return square(value - builder.at(mean, at)); },
      inverse_deviation(epsilon));
  return builder.map(scale.dtype, x.shape, [&](const Indices& at) {
    const Expr normal = (builder.at(x, at) - builder.at(mean, at)) * builder.at(factor, at);
    if (!bias) return normal * builder.at(scale, at);
    return compute(Op::fma, {normal, builder.at(scale, at), builder.at(bias, at)});
  });
}

}  // namespace ortlane::compiler
