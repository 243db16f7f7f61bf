// Operators that treat each element by itself.

#include "rows/rules/folding.h"
#include "rows/rules/rules.h"

namespace ortlane::rows {
namespace {

Fact& give_broadcast(Step& step) {
  Sizes shape;
  for (std::size_t input = 0; input < step.input_count(); ++input) {
    if (step.has(input)) shape = step.broadcast(shape, step.shape(input));
  }
  return step.give(shape);
}

void elementwise(Step& step) {
  if (step.integer("broadcast", 0) != 0) throw Refusal("broadcasts as opsets before 7 did");
  Fact& output = give_broadcast(step);
  const auto count = listed_count(*output.shape);
  if (!count) return;
  std::vector<Numbers> operands(*count);
  for (std::size_t input = 0; input < step.input_count(); ++input) {
    if (!step.has(input)) continue;
    const auto elements = step.elements(input);
    if (!elements) return;
    const Numbers repeated = repeat_to(*elements, step.shape(input), *output.shape);
    for (std::size_t index = 0; index < *count; ++index) operands[index].push_back(repeated[index]);
    output.real |= step.fact(input).real;
  }
  output.elements.emplace();
  for (const Numbers& each : operands)
    output.elements->push_back(fold(step.op(), each, output.real));
}

void identity(Step& step) {
  Fact& output = step.give(step.shape(0));
  output = step.fact(0);
}

void cast(Step& step) {
  const auto to = static_cast<DType>(step.integer("to", 0));
  Fact& output = step.give(step.shape(0));
  output.real = to == DType::float32 || to == DType::float64;
  output.elements = step.elements(0);
  if (!output.elements) return;
  for (Number& number : *output.elements) number = fold_cast(number, to);
}

void cast_like(Step& step) {
  step.ignore_values(1);
  step.give(step.shape(0));
}

void dropout(Step& step) {
  if (step.integers("training_mode", 2).value_or(Shape{0}) != Shape{0}) {
    step.flag("draws random numbers");
  }
  step.give(step.shape(0));
  step.give(step.shape(0), 1);
}

void quantize(Step& step) {
  const Sizes& shape = step.shape(0);
  if (step.integer("block_size", 0) != 0) {
    step.across(shape);
  } else if (!step.is_single(1)) {
    step.across(shape[axis_index(step.integer("axis", 1), shape.size())]);
  }
  step.give(shape);
}

void dynamic_quantize(Step& step) {
  const Sizes& shape = step.shape(0);
  if (step.fact(0).row_axis()) step.flag("takes one scale from all the rows");
  step.give(shape);
  step.give({}, 1);
  step.give({}, 2);
}

constexpr RuleEntry kElementwiseRules[] = {
    {"Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr "
     "BitwiseXor Ceil Celu Clip Cos Cosh Div Elu Equal Erf Exp Floor Gelu Greater GreaterOrEqual "
     "HardSigmoid HardSwish IsInf IsNaN LeakyRelu Less LessOrEqual Log Max Mean Min Mish Mod Mul "
     "Neg Not Or PRelu Pow Reciprocal RegexFullMatch Relu Round Selu Shrink Sigmoid Sign Sin Sinh "
     "Softplus Softsign Sqrt StringConcat Sub Sum Swish Tan Tanh ThresholdedRelu Where Xor "
     "ms.BiasAdd ms.BiasGelu ms.FastGelu ms.Gelu ms.QLinearAdd ms.QLinearLeakyRelu ms.QLinearMul "
     "ms.QLinearSigmoid ms.QuickGelu ml.Binarizer ml.CategoryMapper ml.LabelEncoder",
     elementwise},
    {"Identity", identity},
    {"Cast", cast},
    {"CastLike", cast_like},
    {"Dropout", dropout},
    {"QuantizeLinear DequantizeLinear ms.QuantizeLinear ms.DequantizeLinear", quantize},
    {"DynamicQuantizeLinear", dynamic_quantize},
};

}  // namespace

RuleTable elementwise_rules() { return kElementwiseRules; }

}  // namespace ortlane::rows
