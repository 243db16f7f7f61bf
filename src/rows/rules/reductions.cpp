// Operators that reduce or normalise along some axes.

#include "rows/rules/folding.h"
#include "rows/rules/rules.h"

namespace ortlane::rows {
namespace {

/// No axes means all.
Sizes reduced(Step& step, const Sizes& from, const Shape& axes, bool keep_axes) {
  std::vector<bool> gone(from.size(), axes.empty());
  for (const auto axis : axes) gone[axis_index(axis, from.size())] = true;
  Sizes shape;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (gone[axis]) step.across(from[axis]);
    if (!gone[axis] || keep_axes) shape.push_back(gone[axis] ? 1 : from[axis]);
  }
  return shape;
}

void reduce(Step& step) {
  const Sizes& from = step.shape(0);
  const Shape axes = step.integers("axes", 1).value_or(Shape{});
  if (axes.empty() && step.integer("noop_with_empty_axes", 0) != 0) {
    step.give(from);
    return;
  }
  Fact& output = step.give(reduced(step, from, axes, step.integer("keepdims", 1) != 0));
  const auto elements = step.elements(0);
  if (step.op() != "ReduceProd" || !elements || listed_count(*output.shape) != 1) return;
  output.real = step.fact(0).real;
  Number total = Number::of(1);
  for (const Number& number : *elements) total = fold("Mul", {total, number}, output.real);
  output.elements = Numbers{total};
}

void arg_extreme(Step& step) {
  step.give(
      reduced(step, step.shape(0), {step.integer("axis", 0)}, step.integer("keepdims", 1) != 0));
}

void top_k(Step& step) {
  Sizes shape = step.shape(0);
  Size& size = shape[axis_index(step.integer("axis", -1), shape.size())];
  step.across(size);
  const auto count = step.has(1) ? step.elements(1) : std::nullopt;
  size = as_size(count ? count->at(0) : Number{});
  step.give(shape);
  step.give(shape, 1);
}

void along(Step& step, const Shape& axes) {
  reduced(step, step.shape(0), axes, true);
  step.give(step.shape(0));
}

/// The axes from `first` to the last.
Shape axes_from(std::int64_t first, std::size_t rank) {
  Shape axes;
  for (std::size_t axis = axis_index(first, rank); axis < rank; ++axis) {
    axes.push_back(static_cast<std::int64_t>(axis));
  }
  return axes;
}

void softmax(Step& step) {
  if (step.opset() >= 13) return along(step, {step.integer("axis", -1)});
  along(step, axes_from(step.integer("axis", 1), step.shape(0).size()));
}

void layer_normalization(Step& step) {
  Sizes shape = step.shape(0);
  const Sizes statistics =
      reduced(step, shape, axes_from(step.integer("axis", -1), shape.size()), true);
  for (const std::size_t input : {1, 2}) {
    if (step.has(input)) shape = step.broadcast(shape, step.shape(input));
  }
  step.give(shape);
  step.give(statistics, 1);
  step.give(statistics, 2);
}

void skip_layer_normalization(Step& step) {
  const Sizes shape = step.broadcast(step.shape(0), step.shape(1));
  reduced(step, shape, {-1}, true);
  step.give(shape);
  step.give(shape, 3);
}

void per_sample(Step& step) { step.give(samples(step, 0)); }

void batch_normalization(Step& step) {
  if (step.integer("training_mode", 0) != 0 || step.output_count() > 1) step.across(step.shape(0));
  per_sample(step);
}

/// Classic models, which take a table of samples. A list would be one sample.
void classic(Step& step) {
  const Sizes& table = samples(step, 0);
  if (table.size() != 2) step.across(table);
  const Sizes scores{table.at(0), Size::unknown()};
  const bool has_labels = step.op().ends_with("Classifier");
  step.give(has_labels ? Sizes{table[0]} : scores);
  step.give(scores, 1);
}

constexpr RuleEntry kReductionRules[] = {
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare",
     reduce},
    {"ArgMax ArgMin", arg_extreme},
    {"TopK", top_k},
    {"Softmax LogSoftmax Hardmax", softmax},
    {"LpNormalization", [](Step& step) { along(step, {step.integer("axis", -1)}); }},
    {"CumSum", [](Step& step) { along(step, step.integers("axis", 1).value_or(Shape{})); }},
    {"MeanVarianceNormalization",
     [](Step& step) { along(step, step.integers("axes").value_or(Shape{0, 2, 3})); }},
    {"Trilu ms.Trilu", [](Step& step) { along(step, {-2, -1}); }},
    {"LayerNormalization RMSNormalization SimplifiedLayerNormalization", layer_normalization},
    {"ms.SkipLayerNormalization ms.SkipSimplifiedLayerNormalization", skip_layer_normalization},
    {"GroupNormalization InstanceNormalization LRN ms.GroupNorm", per_sample},
    {"BatchNormalization", batch_normalization},
    {"ml.Imputer ml.LinearClassifier ml.LinearRegressor ml.Normalizer ml.SVMClassifier "
     "ml.SVMRegressor ml.Scaler ml.TreeEnsemble ml.TreeEnsembleClassifier ml.TreeEnsembleRegressor",
     classic},
};

}  // namespace

RuleTable reduction_rules() { return kReductionRules; }

}  // namespace ortlane::rows
