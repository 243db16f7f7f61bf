// Operators that treat each position alone. Their rules only say what the results hold.

#include "analysis/padding/padding_checker.h"
#include "core/dtypes.h"

namespace ortlane::analysis::padding {
namespace {

using Unary = Bounds (*)(const Bounds&);
using Binary = Bounds (*)(const Bounds&, const Bounds&);

template <Unary function>
void unary(const PaddingContext& ctx) {
  ctx.set_bounds([&](const Place& place) { return function(ctx.at(0, place)); });
}

/// Of one input or more.
template <Binary function>
void binary(const PaddingContext& ctx) {
  ctx.set_bounds([&](const Place& place) {
    Bounds result = ctx.at(0, place);
    for (std::size_t input = 1; input < ctx.shapes.input_count(); ++input) {
      result = function(result, ctx.at(input, place));
    }
    return result;
  });
}

template <Binary function, std::size_t left = 0>
void comparison(const PaddingContext& ctx) {
  ctx.set_bounds(
      [&](const Place& place) { return function(ctx.at(left, place), ctx.at(1 - left, place)); });
}

void multiplication(const PaddingContext& ctx) {
  if (&ctx.shapes.info(0) != &ctx.shapes.info(1)) return binary<multiply>(ctx);
  ctx.set_bounds([&](const Place& place) { return power(ctx.at(0, place), Bounds::of(2)); });
}

void quotient(const PaddingContext& ctx) {
  const Place padded(ctx.shape(1).size(), Region::padded);
  if (visit_integer(ctx.shapes.dtype(1), [](auto) {}) && ctx.at(1, padded).is(0)) {
    throw CannotInfer("divides integers by the padding's zeros");
  }
  if (ctx.shapes.op() == "Div") binary<divide>(ctx);
}

void where(const PaddingContext& ctx) {
  ctx.set_bounds([&](const Place& place) {
    return select(ctx.at(0, place), ctx.at(1, place), ctx.at(2, place));
  });
}

void convert(const PaddingContext& ctx) {
  const DType to = ctx.outputs.front().dtype;
  ctx.set_bounds([&](const Place& place) {
    if (to == DType::boolean) return is_nonzero(ctx.at(0, place));
    const bool is_followed = holds_floats(to) || visit_integer(to, [](auto) {});
    return is_followed ? ctx.at(0, place) : Bounds::anything();
  });
}

/// An attribute that is a number or, in later opsets, an input.
std::optional<Bounds> parameter(const PaddingContext& ctx, std::string_view name,
                                std::size_t input) {
  if (ctx.shapes.has(input)) return ctx.everywhere(input);
  const Attribute* stated = ctx.shapes.node().attribute(name);
  return stated != nullptr && stated->value ? std::optional(bounds_of(*stated->value))
                                            : std::nullopt;
}

void clip(const PaddingContext& ctx) {
  const auto least = parameter(ctx, "min", 1);
  const auto most = parameter(ctx, "max", 2);
  ctx.set_bounds([&](const Place& place) {
    const Bounds raised = least ? maximum(ctx.at(0, place), *least) : ctx.at(0, place);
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

void is_not_finite(const PaddingContext& ctx) {
  ctx.set_bounds(
      [&](const Place& place) { return Bounds::between(0, ctx.at(0, place).is_finite() ? 0 : 1); });
}

/// A layer that is finite on finite inputs, and grows no faster than their product.
void layer(const PaddingContext& ctx) {
  ctx.set_bounds([&](const Place& place) {
    Bounds result = Bounds::activation();
    for (std::size_t input = 0; input < ctx.shapes.input_count(); ++input) {
      if (!ctx.shapes.has(input)) continue;
      result = multiply(result, add(ctx.in_order(input, place), Bounds::activation()));
    }
    return result;
  });
}

/// Quantised weights are finite whatever their bits are.
void dequantize(const PaddingContext& ctx) {
  const bool is_weight = !ctx.shapes.info(0).involves_batch();
  if (!is_weight && !visit_integer(ctx.shapes.dtype(0), [](auto) {})) return;
  ctx.set_bounds([&](const Place&) { return multiply(Bounds::activation(), ctx.everywhere(1)); });
}

/// Its result does not grow with its first `normalized` inputs. With no epsilon, a position whose
/// features are all equal, as padded ones may be, becomes NaN.
template <std::size_t normalized>
void normalization(const PaddingContext& ctx) {
  if (parameter(ctx, "epsilon", SIZE_MAX).value_or(Bounds::of(1)).least() <= 0) return;
  const auto sum = [&](const Place& place, std::size_t first, std::size_t last) {
    Bounds total = Bounds::activation();
    for (std::size_t input = first; input < last; ++input) {
      if (ctx.shapes.has(input)) total = add(total, ctx.at(input, place));
    }
    return total;
  };
  const std::size_t count = ctx.shapes.input_count();
  ctx.set_bounds([&](const Place& place) {
    return sum(place, 0, normalized).is_finite() ? weighted(sum(place, normalized, count))
                                                 : Bounds::anything();
  });
  if (normalized > 1) ctx.set_bounds([&](const Place& at) { return sum(at, 0, count); }, 3);
}

void constant_value(const PaddingContext& ctx) {
  for (const char* name : {"value", "value_int", "value_ints", "value_float", "value_floats"}) {
    const Attribute* stated = ctx.shapes.node().attribute(name);
    if (stated == nullptr || !stated->value) continue;
    return ctx.checker.visit_constant(*stated->value, ctx.outputs.front());
  }
  if (ctx.shapes.op() == "Constant") return;
  ctx.set_bounds([](const Place&) { return Bounds::of(0); });
}

void sizes(const PaddingContext& ctx) {
  ctx.set_bounds([](const Place&) { return Bounds::anything(); });
}

constexpr PaddingRuleEntry kValueRules[] = {
    {"Add Sum", binary<add>},
    {"Sub", binary<subtract>},
    {"Mul", multiplication},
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

}  // namespace ortlane::analysis::padding
