// Operators that treat each position alone. Their rules only say what the results hold.

#include "core/dtypes.h"
#include "rows/padding/padded_step.h"

namespace ortlane::rows::padding {
namespace {

using Unary = Bounds (*)(const Bounds&);
using Binary = Bounds (*)(const Bounds&, const Bounds&);

template <Unary function>
void unary(const PaddedStep& step) {
  step.give(step.dtype(0), [&](const Place& place) { return function(step.at(0, place)); });
}

/// Of one input or more.
template <Binary function>
void binary(const PaddedStep& step) {
  step.give(step.dtype(0), [&](const Place& place) {
    Bounds result = step.at(0, place);
    for (std::size_t input = 1; input < step.node.input_count(); ++input) {
      result = function(result, step.at(input, place));
    }
    return result;
  });
}

template <Binary function, std::size_t left = 0>
void comparison(const PaddedStep& step) {
  step.give(DType::boolean, [&](const Place& place) {
    return function(step.at(left, place), step.at(1 - left, place));
  });
}

void product_of(const PaddedStep& step) {
  if (&step.node.fact(0) != &step.node.fact(1)) return binary<multiply>(step);
  step.give(step.dtype(0),
            [&](const Place& place) { return power(step.at(0, place), Bounds::of(2)); });
}

void quotient(const PaddedStep& step) {
  const Place padded(step.shape(1).size(), Region::padded);
  if (visit_integer(step.dtype(1), [](auto) {}) && step.at(1, padded).is(0)) {
    throw Refusal("divides integers by the padding's zeros");
  }
  if (step.node.op() == "Div") binary<divide>(step);
}

void where(const PaddedStep& step) {
  step.give(step.dtype(1), [&](const Place& place) {
    return select(step.at(0, place), step.at(1, place), step.at(2, place));
  });
}

void convert(const PaddedStep& step) {
  const DType to =
      step.node.op() == "Cast" ? static_cast<DType>(step.node.integer("to", 0)) : step.dtype(1);
  step.give(to, [&](const Place& place) {
    if (to == DType::boolean) return is_nonzero(step.at(0, place));
    const bool is_followed = holds_floats(to) || visit_integer(to, [](auto) {});
    return is_followed ? step.at(0, place) : Bounds::anything();
  });
}

/// An attribute that is a number or, in later opsets, an input.
std::optional<Bounds> parameter(const PaddedStep& step, std::string_view name, std::size_t input) {
  if (step.node.has(input)) return step.everywhere(input);
  const onnx::Attribute* stated = step.node.attribute(name);
  return stated != nullptr && stated->value ? std::optional(bounds_of(*stated->value))
                                            : std::nullopt;
}

void clip(const PaddedStep& step) {
  const auto least = parameter(step, "min", 1);
  const auto most = parameter(step, "max", 2);
  step.give(step.dtype(0), [&](const Place& place) {
    const Bounds raised = least ? maximum(step.at(0, place), *least) : step.at(0, place);
    return most ? minimum(raised, *most) : raised;
  });
}

Bounds unbounded(const Bounds& /*a*/) { return Bounds::anything(); }

Bounds relu(const Bounds& a) { return maximum(a, Bounds::of(0)); }

Bounds reciprocal(const Bounds& a) { return divide(Bounds::of(1), a); }

Bounds within_one(const Bounds& a) {
  return a.is_finite() ? Bounds::between(-1, 1) : Bounds::anything();
}

Bounds probability(const Bounds& a) { return absolute(within_one(a)); }

void is_not_finite(const PaddedStep& step) {
  step.give(DType::boolean, [&](const Place& place) {
    return Bounds::between(0, step.at(0, place).is_finite() ? 0 : 1);
  });
}

/// A layer that is finite on finite inputs, and grows no faster than their product.
void layer(const PaddedStep& step) {
  step.give(step.dtype(0), [&](const Place& place) {
    Bounds result = Bounds::activation();
    for (std::size_t input = 0; input < step.node.input_count(); ++input) {
      if (!step.node.has(input)) continue;
      result = multiply(result, add(step.in_order(input, place), Bounds::activation()));
    }
    return result;
  });
}

/// Quantised weights are finite whatever their bits are.
void dequantize(const PaddedStep& step) {
  const bool is_weight = !step.node.fact(0).involves_batch();
  if (!is_weight && !visit_integer(step.dtype(0), [](auto) {})) return;
  step.give(step.dtype(1),
            [&](const Place&) { return multiply(Bounds::activation(), step.everywhere(1)); });
}

/// Its result does not grow with its first `normalized` inputs. With no epsilon, a position whose
/// features are all equal, as padded ones may be, becomes NaN.
template <std::size_t normalized>
void normalization(const PaddedStep& step) {
  if (parameter(step, "epsilon", SIZE_MAX).value_or(Bounds::of(1)).least() <= 0) return;
  const auto sum = [&](const Place& place, std::size_t first, std::size_t last) {
    Bounds total = Bounds::activation();
    for (std::size_t input = first; input < last; ++input) {
      if (step.node.has(input)) total = add(total, step.at(input, place));
    }
    return total;
  };
  const std::size_t count = step.node.input_count();
  step.give(step.dtype(0), [&](const Place& place) {
    return sum(place, 0, normalized).is_finite() ? weighted(sum(place, normalized, count))
                                                 : Bounds::anything();
  });
  if (normalized > 1)
    step.give(step.dtype(0), [&](const Place& at) { return sum(at, 0, count); }, 3);
}

void constant_value(const PaddedStep& step) {
  for (const char* name : {"value", "value_int", "value_ints", "value_float", "value_floats"}) {
    const onnx::Attribute* stated = step.node.attribute(name);
    if (stated == nullptr || !stated->value) continue;
    return step.pass.visit(*stated->value, step.outputs.front());
  }
  if (step.node.op() == "Constant") return;
  step.give(DType::float32, [](const Place&) { return Bounds::of(0); });
}

void sizes(const PaddedStep& step) {
  step.give(DType::int64, [](const Place&) { return Bounds::anything(); });
}

constexpr PaddingRuleEntry kValueRules[] = {
    {"Add Sum", binary<add>},
    {"Sub", binary<subtract>},
    {"Mul", product_of},
    {"Div Mod", quotient},
    {"Pow", binary<power>},
    {"Max Or", binary<maximum>},
    {"Min And", binary<minimum>},
    {"Less", comparison<less>},
    {"Greater", comparison<less, 1>},
    {"LessOrEqual", comparison<less_or_equal>},
    {"GreaterOrEqual", comparison<less_or_equal, 1>},
    {"Equal", comparison<equal>},
    {"IsNaN IsInf", is_not_finite},
    {"Not", unary<logical_not>},
    {"Neg", unary<negate>},
    {"Abs", unary<absolute>},
    {"Sqrt", unary<square_root>},
    {"Reciprocal", unary<reciprocal>},
    {"Relu", unary<relu>},
    {"Cos Erf Sign Sin Softsign Tanh", unary<within_one>},
    {"HardSigmoid Sigmoid", unary<probability>},
    {"Exp Log Xor", unary<unbounded>},
    {"Where", where},
    {"Clip", clip},
    {"Cast CastLike", convert},
    {"Celu Ceil Elu Floor Gelu HardSwish LeakyRelu Mish PRelu Round Selu Softplus "
     "Swish ms.BiasGelu ms.FastGelu ms.Gelu ms.MatMulNBits ms.QuickGelu",
     layer},
    {"DequantizeLinear", dequantize},
    {"LayerNormalization RMSNormalization SimplifiedLayerNormalization", normalization<1>},
    {"ms.SkipLayerNormalization ms.SkipSimplifiedLayerNormalization", normalization<2>},
    {"Constant ConstantOfShape", constant_value},
    {"Shape Size", sizes},
};

}  // namespace

std::span<const PaddingRuleEntry> value_rules() { return kValueRules; }

}  // namespace ortlane::rows::padding
