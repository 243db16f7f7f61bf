// Operators that treat each element by itself, and the folding of short tensors.

#include <algorithm>
#include <cmath>

#include "core/dtypes.h"
#include "ir/checked.h"
#include "ir/rules/rules.h"

namespace ortlane::ir {
namespace {

using Integer = std::optional<std::int64_t>;

Integer fold_constants(std::string_view op, std::int64_t a, std::int64_t b, bool is_float) {
  if (op == "Add") return checked_add(a, b);
  if (op == "Sub") return checked_subtract(a, b);
  if (op == "Div" && !is_float && b > 0) return a / b;
  if (op == "Mod" && a >= 0 && b > 0) return a % b;
  if (op == "Min") return std::min(a, b);
  if (op == "Max") return std::max(a, b);
  if (op == "Equal") return a == b;
  if (op == "Less") return a < b;
  if (op == "LessOrEqual") return a <= b;
  if (op == "Greater") return a > b;
  if (op == "GreaterOrEqual") return a >= b;
  if (op == "And") return a != 0 && b != 0;
  if (op == "Or") return a != 0 || b != 0;
  return std::nullopt;
}

std::optional<SymDim> fold_unary(std::string_view op, const SymDim& a) {
  if (op == "Floor" || op == "Ceil" || op == "Round") return a;
  if (op == "Neg") return a * -1;
  if (op == "Abs") return a.is_negative() ? a * -1 : a;
  if (op == "Not" && a.constant()) return a == 0 ? 1 : 0;
  return std::nullopt;
}

std::optional<SymDim> fold_binary(std::string_view op, const SymDim& a, const SymDim& b,
                                  bool is_float) {
  if (op == "Mul") return a * b;
  if (op == "Div" && a.over(b)) return a.over(b);
  if (a.constant() && b.constant())
    return fold_constants(op, *a.constant(), *b.constant(), is_float);
  if ((op == "Add" || op == "Sub") && b == 0) return a;
  if (op == "Add" && a == 0) return b;
  if (op == "Add" && a.plus(b)) return a.plus(b);
  if (op == "Sub" && a.minus(b)) return a.minus(b);
  if (a.is_negative() || b.is_negative()) {
    // Exporters look for -1 in the shape that they expand to.
    const bool differ = a.is_negative() != b.is_negative() && (a.is_negative() ? a : b).constant();
    return op == "Equal" && differ ? std::optional<SymDim>(0) : std::nullopt;
  }
  const bool gives_a_size = op == "Add" || op == "Min" || op == "Max" || (op == "Div" && !is_float);
  if (gives_a_size && !a.has_batch() && !b.has_batch()) return SymDim::unknown();
  return std::nullopt;
}

SymScalar fold_cast(const SymScalar& number, DType to) {
  constexpr std::int64_t kExactInFloat = 1 << 24;
  const Integer value = number.constant();
  if (to == DType::boolean && value) return SymScalar::of(*value != 0 ? 1 : 0);
  const bool fits = !value || (*value > -kExactInFloat && *value < kExactInFloat);
  const bool wide = to == DType::int32 || to == DType::float32 || to == DType::float64;
  return to == DType::int64 || (wide && fits) ? number
                                              : SymScalar{.counts_rows = number.counts_rows};
}

/// Rounds as the graph would, so that a later cast to an integer gives the same.
double rounded_to(DType dtype, double value) {
  return dtype == DType::float32 ? static_cast<float>(value) : value;
}

/// Follows the arithmetic with which graphs compute a scale, such as 1 / sqrt(size).
std::optional<double> fold_floats(const InferenceContext& ctx) {
  const auto a = ctx.info(0).number;
  if (!a || !holds_floats(ctx.dtype(0))) return std::nullopt;
  if (ctx.op() == "Sqrt") return rounded_to(ctx.dtype(0), std::sqrt(*a));
  if (!ctx.has(1) || !ctx.info(1).number) return std::nullopt;
  const double b = *ctx.info(1).number;
  if (ctx.op() == "Mul") return rounded_to(ctx.dtype(0), *a * b);
  if (ctx.op() == "Div" && b != 0) return rounded_to(ctx.dtype(0), *a / b);
  return std::nullopt;
}

void elementwise(InferenceContext& ctx) {
  if (ctx.integer("broadcast", 0) != 0) throw CannotInfer("broadcasts as opsets before 7 did");
  SymShape shape;
  for (std::size_t input = 0; input < ctx.input_count(); ++input) {
    if (ctx.has(input)) shape = ctx.broadcast(shape, ctx.shape(input));
  }
  ValueInfo& output = ctx.set_output(std::move(shape));
  output.number = fold_floats(ctx);
  const auto count = listed_count(*output.shape);
  if (!count) return;
  std::vector<SymScalars> operands(*count);
  for (std::size_t input = 0; input < ctx.input_count(); ++input) {
    if (!ctx.has(input)) continue;
    const auto elements = ctx.elements(input);
    if (!elements) return;
    const SymScalars repeated = repeat_to(*elements, ctx.shape(input), *output.shape);
    for (std::size_t index = 0; index < *count; ++index) operands[index].push_back(repeated[index]);
  }
  output.elements.emplace();
  const bool is_float = !visit_integer(ctx.dtype(0), [](auto) {});
  for (const auto& each : operands) output.elements->push_back(fold(ctx.op(), each, is_float));
}

void identity(InferenceContext& ctx) {
  ValueInfo& output = ctx.set_output(ctx.shape(0));
  output = ctx.info(0);
}

/// Its other inputs are bounds, whose rank does not count.
void clip(InferenceContext& ctx) { ctx.set_output(ctx.shape(0)); }

DType cast_type(const InferenceContext& ctx, std::size_t /*output*/) {
  return static_cast<DType>(ctx.node().integer("to", 0));
}

void cast(InferenceContext& ctx) {
  const DType to = cast_type(ctx, 0);
  ValueInfo& output = ctx.set_output(ctx.shape(0));
  output.elements = ctx.elements(0);
  if (!output.elements) return;
  for (SymScalar& element : *output.elements) element = fold_cast(element, to);
  const auto number = ctx.info(0).number;
  if (number && (to == DType::float32 || to == DType::float64))
    output.number = rounded_to(to, *number);
  // Providers compute 16-bit floats with more or less precision, which a cast could show.
  if (number && to == DType::int64 && bit_width(ctx.dtype(0)) > 16 &&
      std::abs(*number) <= INT32_MAX) {
    output.elements = SymScalars{SymScalar::of(static_cast<std::int64_t>(*number))};
  }
}

void cast_like(InferenceContext& ctx) {
  ctx.ignore_values(1);
  ctx.set_output(ctx.shape(0));
}

void dropout(InferenceContext& ctx) {
  if (ctx.integers("training_mode", 2).value_or(Shape{0}) != Shape{0}) {
    ctx.flag("draws random numbers");
  }
  ctx.set_output(ctx.shape(0));
  ctx.set_output(ctx.shape(0), 1);
}

void quantize(InferenceContext& ctx) {
  const SymShape& shape = ctx.shape(0);
  if (ctx.integer("block_size", 0) != 0) {
    ctx.across(shape);
  } else if (!ctx.is_single(1)) {
    ctx.across(shape[axis_index(ctx.integer("axis", 1), shape.size())]);
  }
  ctx.set_output(shape);
}

void dynamic_quantize(InferenceContext& ctx) {
  const SymShape& shape = ctx.shape(0);
  if (ctx.info(0).row_axis()) ctx.flag("takes one scale from all the rows");
  ctx.set_output(shape);
  ctx.set_output({}, 1);
  ctx.set_output({}, 2);
}

DType dequantized_type(const InferenceContext& ctx, std::size_t /*output*/) {
  const std::int64_t stated = ctx.node().integer("output_dtype", 0);
  return stated != 0 ? static_cast<DType>(stated) : ctx.dtype(1);
}

constexpr RuleEntry kElementwiseRules[] = {
    {"Abs Acos Acosh Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor "
     "Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Log Mish Neg PRelu "
     "Pow Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt "
     "StringConcat Swish Tan Tanh ThresholdedRelu ms.BiasAdd ms.BiasGelu ms.FastGelu ms.Gelu "
     "ms.QLinearAdd ms.QLinearLeakyRelu ms.QLinearMul ms.QLinearSigmoid ms.QuickGelu ml.Binarizer",
     elementwise},
    {"Add Div Max Mean Min Mod Mul Sub Sum", elementwise, like<0, 1>},
    {"And Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Not Or RegexFullMatch Xor",
     elementwise, always<DType::boolean>},
    {"Where", elementwise, like<1, 2>},
    {"ml.CategoryMapper ml.LabelEncoder", elementwise, always<DType::undefined>},
    {"Identity MemcpyFromHost MemcpyToHost", identity},
    {"Clip", clip},
    {"Cast", cast, cast_type},
    {"CastLike", cast_like, like<1>},
    {"Dropout", dropout, first_output<like<0>>},
    {"QuantizeLinear ms.QuantizeLinear", quantize, like<2>},
    {"DequantizeLinear ms.DequantizeLinear", quantize, dequantized_type},
    {"DynamicQuantizeLinear", dynamic_quantize, first_output<always<DType::uint8>>},
};

}  // namespace

RuleTable elementwise_rules() { return kElementwiseRules; }

SymScalar fold(std::string_view op, const SymScalars& operands, bool is_float) {
  if (op == "Where" && operands.at(0).constant()) {
    return operands.at(operands[0].constant() != 0 ? 1 : 2);
  }
  std::optional<SymDim> result;
  if (operands.size() == 1 && operands[0].exact) result = fold_unary(op, *operands[0].exact);
  if (operands.size() == 2 && operands[0].exact && operands[1].exact) {
    result = fold_binary(op, *operands[0].exact, *operands[1].exact, is_float);
  }
  if (result) return SymScalar::of(*result);
  return {.counts_rows = std::ranges::any_of(operands, &SymScalar::counts_rows)};
}

std::vector<Offsets> plain_view(const SymShape& shape) {
  std::vector<Offsets> view(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    const std::int64_t length = shape[axis].constant().value();
    for (std::int64_t index = 0; index < length; ++index) view[axis].push_back(index * stride);
    stride *= length;
  }
  return view;
}

SymScalars read_view(const SymScalars& elements, const std::vector<Offsets>& view) {
  Offsets flat{0};
  for (const Offsets& axis : view) {
    Offsets longer;
    for (const auto start : flat) {
      for (const auto offset : axis) longer.push_back(start + offset);
    }
    flat = std::move(longer);
  }
  SymScalars result;
  for (const auto offset : flat) result.push_back(elements.at(offset));
  return result;
}

SymScalars repeat_to(const SymScalars& elements, const SymShape& from, const SymShape& to) {
  if (elements.empty()) return SymScalars(listed_count(to).value());
  auto view = plain_view(joined(SymShape(to.size() - from.size(), 1), from));
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    Offsets repeated(to[axis].constant().value());
    for (std::size_t index = 0; index < repeated.size(); ++index) {
      repeated[index] = view[axis][index % view[axis].size()];
    }
    view[axis] = std::move(repeated);
  }
  return read_view(elements, view);
}

SymDim as_size(const SymScalar& number) {
  if (number.is_size()) return *number.exact;
  if (number.counts_rows)
    throw CannotInfer("makes an axis whose size is no multiple of the batch's");
  return SymDim::unknown();
}

}  // namespace ortlane::ir
