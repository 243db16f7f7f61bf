// Operators that reduce or normalise along some axes.

#include "ir/rules/rules.h"

namespace ortlane::ir {
namespace {

/// No axes means all.
SymShape reduced(InferenceContext& ctx, const SymShape& from, const Shape& axes, bool keep_axes) {
  std::vector<bool> gone(from.size(), axes.empty());
  for (const auto axis : axes) gone[axis_index(axis, from.size())] = true;
  SymShape shape;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (gone[axis]) ctx.across(from[axis]);
    if (!gone[axis] || keep_axes) shape.push_back(gone[axis] ? 1 : from[axis]);
  }
  return shape;
}

void reduce(InferenceContext& ctx) {
  const SymShape& from = ctx.shape(0);
  const Shape axes = ctx.integers("axes", 1).value_or(Shape{});
  if (axes.empty() && ctx.integer("noop_with_empty_axes", 0) != 0) {
    ctx.set_output(from);
    return;
  }
  ValueInfo& output = ctx.set_output(reduced(ctx, from, axes, ctx.integer("keepdims", 1) != 0));
  const auto elements = ctx.elements(0);
  if (ctx.op() != "ReduceProd" || !elements || listed_count(*output.shape) != 1) return;
  SymScalar total = SymScalar::of(1);
  for (const SymScalar& number : *elements) total = fold("Mul", {total, number});
  output.elements = SymScalars{total};
}

void arg_extreme(InferenceContext& ctx) {
  ctx.set_output(
      reduced(ctx, ctx.shape(0), {ctx.integer("axis", 0)}, ctx.integer("keepdims", 1) != 0));
}

void top_k(InferenceContext& ctx) {
  SymShape shape = ctx.shape(0);
  SymDim& size = shape[axis_index(ctx.integer("axis", -1), shape.size())];
  ctx.across(size);
  const auto count = ctx.has(1) ? ctx.elements(1) : std::nullopt;
  size = as_size(count ? count->at(0) : SymScalar{});
  ctx.set_output(shape);
  ctx.set_output(shape, 1);
}

void along(InferenceContext& ctx, const Shape& axes) {
  reduced(ctx, ctx.shape(0), axes, true);
  ctx.set_output(ctx.shape(0));
}

/// The axes from `first` to the last.
Shape axes_from(std::int64_t first, std::size_t rank) {
  Shape axes;
  for (std::size_t axis = axis_index(first, rank); axis < rank; ++axis) {
    axes.push_back(static_cast<std::int64_t>(axis));
  }
  return axes;
}

void softmax(InferenceContext& ctx) {
  if (ctx.opset() >= 13) return along(ctx, {ctx.integer("axis", -1)});
  along(ctx, axes_from(ctx.integer("axis", 1), ctx.shape(0).size()));
}

void layer_normalization(InferenceContext& ctx) {
  const SymShape& shape = ctx.shape(0);
  const SymShape statistics =
      reduced(ctx, shape, axes_from(ctx.integer("axis", -1), shape.size()), true);
  for (const std::size_t input : {1, 2}) {
    // The scale and the bias may have rows, but never widen the result.
    if (ctx.has(input) && ctx.info(input).row_axis()) ctx.broadcast(shape, ctx.shape(input));
  }
  ctx.set_output(shape);
  ctx.set_output(statistics, 1);
  ctx.set_output(statistics, 2);
}

void skip_layer_normalization(InferenceContext& ctx) {
  const SymShape shape = ctx.broadcast(ctx.shape(0), ctx.shape(1));
  reduced(ctx, shape, {-1}, true);
  ctx.set_output(shape);
  ctx.set_output(shape, 3);
}

void per_sample(InferenceContext& ctx) { ctx.set_output(samples(ctx, 0)); }

void batch_normalization(InferenceContext& ctx) {
  if (ctx.integer("training_mode", 0) != 0 || ctx.output_count() > 1) ctx.across(ctx.shape(0));
  per_sample(ctx);
}

/// Classic models, which take a table of samples. A list would be one sample.
void classic_ml(InferenceContext& ctx) {
  const SymShape& table = samples(ctx, 0);
  if (table.size() != 2) ctx.across(table);
  const SymShape scores{table.at(0), SymDim::unknown()};
  const bool has_labels = ctx.op().ends_with("Classifier");
  ctx.set_output(has_labels ? SymShape{table[0]} : scores);
  ctx.set_output(scores, 1);
}

constexpr RuleEntry kReductionRules[] = {
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare",
     reduce},
    {"ArgMax ArgMin", arg_extreme, always<DType::int64>},
    {"TopK", top_k, first_output<like<0>, DType::int64>},
    {"Softmax LogSoftmax Hardmax", softmax},
    {"LpNormalization", [](InferenceContext& ctx) { along(ctx, {ctx.integer("axis", -1)}); }},
    {"CumSum",
     [](InferenceContext& ctx) { along(ctx, ctx.integers("axis", 1).value_or(Shape{})); }},
    {"MeanVarianceNormalization",
     [](InferenceContext& ctx) { along(ctx, ctx.integers("axes").value_or(Shape{0, 2, 3})); }},
    {"Trilu ms.Trilu", [](InferenceContext& ctx) { along(ctx, {-2, -1}); }},
    {"LayerNormalization RMSNormalization SimplifiedLayerNormalization", layer_normalization,
     first_output<like<1, 0>>},
    {"ms.SkipLayerNormalization ms.SkipSimplifiedLayerNormalization", skip_layer_normalization,
     [](const InferenceContext& ctx, std::size_t output) {
       return output == 0 || output == 3 ? ctx.dtype(0) : DType::undefined;
     }},
    {"ms.BiasSoftmax", nullptr},
    {"GroupNormalization InstanceNormalization LRN ms.GroupNorm", per_sample},
    {"BatchNormalization", batch_normalization, first_output<like<0>>},
    {"ml.Imputer ml.LinearClassifier ml.LinearRegressor ml.Normalizer ml.SVMClassifier "
     "ml.SVMRegressor ml.Scaler ml.TreeEnsemble ml.TreeEnsembleClassifier ml.TreeEnsembleRegressor",
     classic_ml, always<DType::undefined>},
};

}  // namespace

RuleTable reduction_rules() { return kReductionRules; }

}  // namespace ortlane::ir
