#include <limits>
#include <numbers>

#include "compiler/lowering/builder.h"

namespace ortlane::compiler {
namespace {

using Values = std::vector<Expr>;

Expr unary(Op op, const Expr& x) { return compute(op, {x}); }
Expr clamp(const Expr& x, const Expr& low, const Expr& high) {
  return minimum(maximum(x, low), high);
}
Expr is_nan(const Expr& x) { return unary(Op::logical_not, compute(Op::equal, {x, x})); }

/// Gives one output, whose elements `body` makes of those of all inputs.
void apply_to_inputs(NodeContext& ctx, DType dtype,
                     const std::function<Expr(const Values&)>& body) {
  Sizes shape;
  for (const Operand& input : ctx.inputs) shape = ctx->broadcast(shape, input.shape);
  ctx.give(ctx->map(dtype, shape, [&](const Indices& at) {
    Values values;
    for (const Operand& input : ctx.inputs) values.push_back(input ? ctx->at(input, at) : 0.0F);
    return body(values);
  }));
}

void lower_activation(NodeContext& ctx) {
  const ir::Node& node = ctx.node;
  std::string_view op = node.op;
  op.remove_prefix(node.domain.empty() ? 0 : op.rfind('.') + 1);
  if (node.text("approximate") == "tanh") op = "FastGelu";
  const auto number = [&](std::string_view name, float fallback) {
    return node.number(name, fallback);
  };
  apply_to_inputs(ctx, ctx[0].dtype, [&](const Values& x) {
    return activation(op, ctx.has(1) ? cast(x[0] + x[1], ctx[0].dtype) : x[0], number);
  });
}

template <Op kOp>
void lower_arithmetic(NodeContext& ctx) {
  require(ctx.node.attribute("axis") == nullptr, "broadcasts as before opset 7");
  const bool is_test = kOp >= Op::less && kOp <= Op::logical_not;
  apply_to_inputs(ctx, is_test ? DType::boolean : ctx[0].dtype, [&](Values x) {
    if (ctx.node.op.starts_with("Greater")) std::swap(x[0], x[1]);
    if (kOp == Op::logical_not) return unary(kOp, x[0]);
    Expr result = x[0];
    for (std::size_t at = 1; at < x.size(); ++at) result = compute(kOp, {result, x[at]});
    return ctx.node.op == "Mean" ? result / static_cast<float>(x.size()) : result;
  });
}

void lower_pow(NodeContext& ctx) {
  apply_to_inputs(ctx, ctx[0].dtype, [](const Values& x) {
    if (is_constant(x[1], 2)) return x[0] * x[0];
    if (is_constant(x[1], 3)) return x[0] * x[0] * x[0];
    require(is_float(x[0]->dtype), "raises integers to a power");
    return compute(Op::power, x);
  });
}

void lower_mod(NodeContext& ctx) {
  apply_to_inputs(ctx, ctx[0].dtype, [&](const Values& x) {
    Expr rest = compute(Op::remainder, x);
    if (ctx.node.integer("fmod", 0) != 0) return rest;
    const Expr none = zero(rest->dtype);
    const Expr has_other_sign = select(less(x[1], none), less(none, rest), less(rest, none));
    return select(has_other_sign, rest + x[1], rest);
  });
}

void lower_clip(NodeContext& ctx) {
  apply_to_inputs(ctx, ctx[0].dtype, [&](const Values& x) {
    // A bound that is left out is the type's largest finite number.
    const DType dtype = ctx[0].dtype;
    const float largest = dtype == DType::float16 ? 65504 : std::numeric_limits<float>::max();
    if (ctx.opset < 11) {
      return clamp(x[0], ctx.node.number("min", -largest), ctx.node.number("max", largest));
    }
    const Expr low = is_float(dtype) ? Expr(-largest) : integer(INT64_MIN);
    const Expr high = is_float(dtype) ? Expr(largest) : integer(INT64_MAX);
    return clamp(x[0], ctx.has(1) ? x[1] : low, ctx.has(2) ? x[2] : high);
  });
}

void lower_is_inf(NodeContext& ctx) {
  apply_to_inputs(ctx, DType::boolean, [&](const Values& x) {
    const auto is = [&](std::string_view switched, float sign) {
      return boolean(ctx.node.integer(switched, 1) != 0) &
             compute(Op::equal, {x[0], sign * std::numeric_limits<float>::infinity()});
    };
    return compute(Op::logical_or, {is("detect_positive", 1), is("detect_negative", -1)});
  });
}

void lower_cast(NodeContext& ctx) {
  const DType dtype = ctx.has(1) ? ctx[1].dtype : static_cast<DType>(ctx.node.integer("to", 0));
  ctx.give(ctx->map(dtype, ctx[0].shape, [&](const Indices& at) { return ctx->at(ctx[0], at); }));
}

void lower_identity(NodeContext& ctx) {
  require(!ctx.has(2) || ctx.known(2).at(0).integer == 0, "draws random numbers");
  ctx.give(ctx[0]);
}

void lower_batch_norm(NodeContext& ctx) {
  require(ctx.node.integer("training_mode", 0) == 0, "trains");
  const Operand factor = ctx->map(DType::float32, ctx[1].shape, [&](const Indices& c) {
    const Expr variance = ctx->at(ctx[4], c) + ctx.node.number("epsilon", 1e-5F);
    return ctx->at(ctx[1], c) / unary(Op::sqrt, variance);
  });
  require(factor.rank() == 1 && ctx[0].rank() >= 2, "normalises each element apart");
  ctx->sizes().same(ctx[0].shape[1], factor.shape[0]);
  ctx.give(ctx->map(ctx[0].dtype, ctx[0].shape, [&](const Indices& at) {
    const Indices c{at[1]};
    return compute(Op::fma, {ctx->at(ctx[0], at) - ctx->at(ctx[3], c), ctx->at(factor, c),
                             ctx->at(ctx[2], c)});
  }));
}

/// The scale or the zero point of one element: for the tensor, along an axis, or for each block.
Expr quantization_parameter(NodeContext& ctx, std::size_t input, const Indices& at) {
  if (!ctx.has(input)) return integer(0);
  if (ctx[input].size() == 1) return ctx->at(ctx[input], {});
  const std::size_t axis = axis_of(ctx.node.integer("axis", 1), at.size());
  const std::int64_t block = ctx.node.integer("block_size", 0);
  return ctx->at(ctx[input], block > 0 ? with(at, axis, at[axis] / block) : Indices{at[axis]});
}

Expr quantized(const Expr& x, const Expr& scale, const Expr& zero_point, DType dtype) {
  require(bit_width(dtype) == 8 || bit_width(dtype) == 16, "has a type that is not compiled");
  const auto span = static_cast<float>(1U << bit_width(dtype));
  const float lowest = dtype == DType::int8 || dtype == DType::int16 ? -span / 2 : 0;
  return clamp(unary(Op::round_even, x / scale) + zero_point, lowest, lowest + span - 1);
}

void lower_quantize(NodeContext& ctx) {
  const auto stated = static_cast<DType>(ctx.node.integer("output_dtype", 0));
  const DType dtype = ctx.has(2) ? ctx[2].dtype : stated != DType{} ? stated : DType::uint8;
  ctx.give(ctx->map(dtype, ctx[0].shape, [&](const Indices& at) {
    return quantized(ctx->at(ctx[0], at), quantization_parameter(ctx, 1, at),
                     quantization_parameter(ctx, 2, at), dtype);
  }));
}

void lower_dequantize(NodeContext& ctx) {
  const auto stated = static_cast<DType>(ctx.node.integer("output_dtype", 0));
  ctx.give(
      ctx->map(stated != DType{} ? stated : ctx[1].dtype, ctx[0].shape, [&](const Indices& at) {
        return (ctx->at(ctx[0], at) - quantization_parameter(ctx, 2, at)) *
               quantization_parameter(ctx, 1, at);
      }));
  if (bit_width(ctx[0].dtype) != 8 || ctx.node.integer("block_size", 0) != 0) return;
  const std::size_t axis =
      ctx[1].size().max() > 1 ? axis_of(ctx.node.integer("axis", 1), ctx[0].rank()) : 0;
  ctx->quantized()[ctx.outputs[0].id] = {ctx[0], ctx[1], ctx.optional(2), axis};
}

constexpr Lowering kElementwiseLowerings[] = {
    {"Abs Ceil Celu Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Log Mish Neg "
     "Reciprocal Relu Round Selu Sigmoid Sign Sin Softplus Softsign Sqrt Swish Tanh "
     "ThresholdedRelu ms.BiasGelu ms.FastGelu ms.Gelu ms.QuickGelu",
     lower_activation},
    {"Add Mean Sum ms.BiasAdd", lower_arithmetic<Op::add>},
    {"Sub", lower_arithmetic<Op::subtract>},
    {"Mul", lower_arithmetic<Op::multiply>},
    {"Div", lower_arithmetic<Op::divide>},
    {"Min", lower_arithmetic<Op::minimum>},
    {"Max", lower_arithmetic<Op::maximum>},
    {"Greater Less", lower_arithmetic<Op::less>},
    {"GreaterOrEqual LessOrEqual", lower_arithmetic<Op::less_equal>},
    {"Equal", lower_arithmetic<Op::equal>},
    {"And", lower_arithmetic<Op::logical_and>},
    {"Or", lower_arithmetic<Op::logical_or>},
    {"Not", lower_arithmetic<Op::logical_not>},
    {"Xor",
     [](NodeContext& ctx) {
       apply_to_inputs(ctx, DType::boolean, [](const Values& x) {
         return unary(Op::logical_not, compute(Op::equal, x));
       });
     }},
    {"Where",
     [](NodeContext& ctx) {
       apply_to_inputs(ctx, ctx[1].dtype, [](const Values& x) { return select(x[0], x[1], x[2]); });
     }},
    {"PRelu",
     [](NodeContext& ctx) {
       apply_to_inputs(ctx, ctx[0].dtype, [](const Values& x) {
         return select(less(zero(x[0]->dtype), x[0]), x[0], x[0] * x[1]);
       });
     }},
    {"IsNaN",
     [](NodeContext& ctx) {
       apply_to_inputs(ctx, DType::boolean, [](const Values& x) { return is_nan(x[0]); });
     }},
    {"IsInf", lower_is_inf},
    {"Pow", lower_pow},
    {"Mod", lower_mod},
    {"Clip", lower_clip},
    {"Cast CastLike", lower_cast},
    {"Dropout Identity MemcpyFromHost MemcpyToHost", lower_identity},
    {"BatchNormalization", lower_batch_norm},
    {"QuantizeLinear ms.QuantizeLinear", lower_quantize},
    {"DequantizeLinear ms.DequantizeLinear", lower_dequantize},
    {"DynamicQuantizeLinear",
     [](NodeContext& ctx) { ctx.outputs = quantize_dynamically(ctx.builder, ctx[0]); }},
};

}  // namespace

Lowerings elementwise_lowerings() { return kElementwiseLowerings; }

std::vector<Operand> quantize_dynamically(Builder& builder, const Operand& x) {
  const auto extreme = [&](Reduction reduction) {
    const auto term = [&](const Indices&, const Indices& at) { return builder.at(x, at); };
    const auto with_zero = [&](const Expr& result, const Indices&) {
      return compute(combining_op(reduction), {result, 0.0F});
    };
    return builder.at(builder.reduce(reduction, DType::float32, {}, x.shape, term, with_zero), {});
  };
  const Expr low = extreme(Reduction::minimum);
  const Expr high = extreme(Reduction::maximum);
  const Operand scale = builder.map(DType::float32, {}, [&](const Indices&) {
    return select(compute(Op::equal, {low, high}), 1.0F, (high - low) / 255.0F);
  });
  const Operand zero_point = builder.map(DType::uint8, {}, [&](const Indices&) {
    return quantized(unary(Op::negate, low), builder.at(scale, {}), integer(0), DType::uint8);
  });
  const Operand y = builder.map(DType::uint8, x.shape, [&](const Indices& at) {
    return quantized(builder.at(x, at), builder.at(scale, {}), builder.at(zero_point, {}),
                     DType::uint8);
  });
  return {y, scale, zero_point};
}

Expr activation(std::string_view op, const Expr& x, const FindNumber& number) {
  static constexpr std::pair<std::string_view, Op> kPlain[] = {
      {"Abs", Op::abs},    {"Ceil", Op::ceil},        {"Cos", Op::cos},         {"Erf", Op::erf},
      {"Exp", Op::exp},    {"Floor", Op::floor},      {"Log", Op::log},         {"Sin", Op::sin},
      {"Neg", Op::negate}, {"Round", Op::round_even}, {"Sigmoid", Op::sigmoid}, {"Sqrt", Op::sqrt},
      {"Tanh", Op::tanh}};
  const Expr none = zero(x->dtype);
  if (op == "Relu") return maximum(x, none);
  if (op == "Sign") return less(none, x) - less(x, none);
  require(is_float(x->dtype) || op == "Abs" || op == "Neg", "takes integers");
  for (const auto& [name, plain] : kPlain) {
    if (name == op) return unary(plain, x);
  }
  const auto where_positive = [&](const Expr& otherwise) {
    return select(less(none, x), x, otherwise);
  };
  const auto exp_minus_one = [](const Expr& value) { return unary(Op::exp, value) - 1.0F; };
  const auto softplus = [&] {
    return maximum(x, none) +
           unary(Op::log1p, unary(Op::exp, unary(Op::negate, unary(Op::abs, x))));
  };
  const auto hard_sigmoid = [&](float alpha, float beta) {
    return clamp(compute(Op::fma, {x, alpha, beta}), 0.0F, 1.0F);
  };
  if (op == "Reciprocal") return 1.0F / x;
  if (op == "LeakyRelu") return where_positive(x * number("alpha", 0.01F));
  if (op == "ThresholdedRelu") return select(less(number("alpha", 1), x), x, none);
  if (op == "Elu") return where_positive(exp_minus_one(x) * number("alpha", 1));
  if (op == "Celu")
    return where_positive(exp_minus_one(x / number("alpha", 1)) * number("alpha", 1));
  if (op == "Selu") {
    return where_positive(exp_minus_one(x) * number("alpha", 1.67326319F)) *
           number("gamma", 1.05070102F);
  }
  if (op == "HardSigmoid") return hard_sigmoid(number("alpha", 0.2F), number("beta", 0.5F));
  if (op == "HardSwish") return x * hard_sigmoid(1.0F / 6, 0.5F);
  if (op == "Softplus") return softplus();
  if (op == "Softsign") return x / (unary(Op::abs, x) + 1.0F);
  if (op == "Mish") return x * unary(Op::tanh, softplus());
  if (op == "Swish" || op == "QuickGelu") {
    return x * unary(Op::sigmoid, x * number("alpha", op == "Swish" ? 1 : 1.702F));
  }
  if (op == "Gelu" || op == "BiasGelu") {
    return x * 0.5F * (unary(Op::erf, x * (1 / std::numbers::sqrt2_v<float>)) + 1.0F);
  }
  require(op == "FastGelu", "has an activation that is not compiled");
  const Expr inner = x * compute(Op::fma, {x * x, 0.035677408F, 0.797884561F});
  return x * 0.5F * (unary(Op::tanh, inner) + 1.0F);
}

}  // namespace ortlane::compiler
