// Matrix products, in floats and in 8-bit integers.

#include <algorithm>
#include <numeric>

#include "compiler/lowering/builder.h"

namespace ortlane::compiler {
namespace {

// With more products of two bytes, a sum could overflow 32 bits.
constexpr std::int64_t kMaxIntegerDepth = 32768;

/// An operand of a Gemm or a FusedMatMul, after the transposes that the node states for it.
Operand as_stated(NodeContext& ctx, std::size_t input, const Operand& x) {
  const std::string name = input == 0 ? "A" : "B";
  Shape order(x.rank());
  if (order.size() < 2) return x;
  std::iota(order.begin(), order.end(), 0);
  if (ctx.node.integer("transBatch" + name, 0) != 0) {
    std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  }
  if (ctx.node.integer("trans" + name, 0) != 0) std::swap(order.back(), order[order.size() - 2]);
  return ctx->transpose(x, order);
}

/// The exact int32 product of two 8-bit matrices less their zero points, which may be left out.
/// The tensor cores multiply the stored bytes, and sums of rows and columns make up the difference.
Operand integer_product(Builder& builder, const Operand& a, const Operand& a_zero, const Operand& b,
                        const Operand& b_zero) {
  require(a.rank() >= 2 && b.rank() >= 2, "multiplies a vector of integers");
  require(!a_zero || a_zero.size() == 1, "has a zero point for each row");
  require(a.shape.back().max() <= kMaxIntegerDepth, "has sums that could overflow");
  const auto sums = [&](const Operand& x, std::size_t axis) {
    return builder.reduce(
        Reduction::sum, DType::int32, with(x.shape, axis, 1), {x.shape[axis]},
        [&](const Indices& at, const Indices& k) { return builder.at(x, with(at, axis, k[0])); });
  };
  const Operand rows = sums(a, a.rank() - 1);
  const Operand columns = sums(b, b.rank() - 2);
  const auto* stated = b_zero ? builder.elements(b_zero) : nullptr;
  const bool is_symmetric =
      !b_zero ||
      (stated != nullptr && b_zero.size() == std::ranges::count(*stated, 0, &Scalar::integer));
  return matrix_product(builder, a, b, DType::int32, [&](const Expr& sum, const Indices& at) {
    const Expr left = a_zero ? builder.at(a_zero, {}) : integer(0);
    const Expr right = is_symmetric ? integer(0) : builder.at(b_zero, at);
    return sum - builder.at(columns, at) * left -
           (builder.at(rows, at) - left * integer(a.shape.back())) * right;
  });
}

/// The inputs' 8-bit forms, if both are dequantised with scales that can be applied to the sums.
std::optional<std::array<Quantized, 2>> quantized_inputs(NodeContext& ctx) {
  const auto a = ctx->quantized().find(ctx[0].id);
  const auto b = ctx->quantized().find(ctx[1].id);
  if (a == ctx->quantized().end() || b == ctx->quantized().end() ||
      ctx->target().architecture < 80 || ctx[0].rank() < 2 || ctx[1].rank() < 2 ||
      std::ranges::max(capacity_of(ctx[0].shape)) > kMaxIntegerDepth) {
    return std::nullopt;
  }
  const std::size_t columns = ctx[1].rank() - (ctx.node.integer("transB", 0) != 0 ? 2 : 1);
  const bool fits =
      a->second.scale.size() == 1 && (b->second.scale.size() == 1 || b->second.axis == columns);
  return fits ? std::optional(std::array{a->second, b->second}) : std::nullopt;
}

void lower_matmul(NodeContext& ctx) {
  require(is_float(ctx[0].dtype), "multiplies wide integers");
  const float beta = ctx.node.number("beta", 1);
  const auto finish = [&](const Expr& sum, const Indices& at) {
    const Expr scaled = sum * ctx.node.number("alpha", 1);
    return ctx.has(2) && beta != 0 ? scaled + ctx->at(ctx[2], at) * beta : scaled;
  };
  Operand y;
  if (const auto quantized = quantized_inputs(ctx)) {
    const Quantized& a = quantized->front();
    const Quantized& b = quantized->back();
    const Operand sums = integer_product(ctx.builder, as_stated(ctx, 0, a.values), a.zero_point,
                                         as_stated(ctx, 1, b.values), b.zero_point);
    y = ctx->map(ctx[0].dtype, sums.shape, [&](const Indices& at) {
      return finish(ctx->at(sums, at) * (ctx->at(a.scale, at) * ctx->at(b.scale, at)), at);
    });
  } else {
    y = matrix_product(ctx.builder, as_stated(ctx, 0, ctx[0]), as_stated(ctx, 1, ctx[1]),
                       ctx[0].dtype, finish);
  }
  ctx->broadcast(y.shape, ctx.optional(2).shape);
  ctx.give(with_fused_activation(ctx, y, {}));
}

void lower_integer_matmul(NodeContext& ctx) {
  ctx.give(integer_product(ctx.builder, ctx[0], ctx.optional(2), ctx[1], ctx.optional(3)));
}

/// The two forms into which ONNX Runtime fuses a dynamically quantised product.
void lower_scaled_integer_matmul(NodeContext& ctx) {
  const bool quantizes = ctx.node.is("com.microsoft.DynamicQuantizeMatMul");
  const std::vector<Operand> a = quantizes ? quantize_dynamically(ctx.builder, ctx[0])
                                           : std::vector{ctx[0], ctx[2], ctx.optional(4)};
  const Operand& scale = ctx[quantizes ? 2 : 3];
  const std::size_t zero_point = quantizes ? 3 : 5;
  const Operand sums = integer_product(ctx.builder, a[0], a[2], ctx[1], ctx.optional(zero_point));
  ctx.give(ctx->map(scale.dtype, sums.shape, [&](const Indices& at) {
    const Expr scaled = ctx->at(sums, at) * (ctx->at(a[1], at) * ctx->at(scale, at));
    return ctx.has(zero_point + 1) ? scaled + ctx->at(ctx[zero_point + 1], at) : scaled;
  }));
}

/// One or two inputs, with a stated result and no ellipsis.
void lower_einsum(NodeContext& ctx) {
  std::string equation(ctx.node.text("equation"));
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  require(arrow != std::string::npos && equation.find('.') == std::string::npos &&
              ctx.inputs.size() <= 2 && is_float(ctx[0].dtype),
          "has an equation that is not compiled");
  const std::size_t comma = std::min(equation.find(','), arrow);
  const std::array terms{equation.substr(0, comma), equation.substr(comma + 1, arrow - comma - 1)};
  std::string letters = equation.substr(arrow + 2);
  const std::size_t kept = letters.size();
  Sizes sizes(kept, Index(1));
  for (std::size_t input = 0; input < ctx.inputs.size(); ++input) {
    for (std::size_t axis = 0; axis < ctx[input].rank(); ++axis) {
      const char letter = terms.at(input).at(axis);
      if (letters.find(letter) == std::string::npos) letters += letter;
      sizes.resize(letters.size(), 1);
      Index& size = sizes[letters.find(letter)];
      size = ctx->broadcast({size}, {ctx[input].shape[axis]}).front();
    }
  }
  const auto term = [&](std::size_t input) -> Builder::Term {
    return [&, input](const Indices& at, const Indices& k) {
      const Indices all = joined(at, k);
      Indices own;
      for (const char letter : terms.at(input)) own.push_back(all.at(letters.find(letter)));
      return ctx->at(ctx[input], own);
    };
  };
  const Sizes shape = part(sizes, 0, kept);
  ctx.give(ctx.has(1)
               ? ctx->matmul(ctx[0].dtype, shape, part(sizes, kept), term(0), term(1))
               : ctx->reduce(Reduction::sum, ctx[0].dtype, shape, part(sizes, kept), term(0)));
}

constexpr Lowering kMatmulLowerings[] = {
    {"Gemm MatMul ms.FusedGemm ms.FusedMatMul ms.TransposeMatMul", lower_matmul},
    {"MatMulInteger", lower_integer_matmul},
    {"ms.DynamicQuantizeMatMul ms.MatMulIntegerToFloat", lower_scaled_integer_matmul},
    {"Einsum", lower_einsum},
};

}  // namespace

Lowerings matmul_lowerings() { return kMatmulLowerings; }

Operand matrix_product(Builder& builder, Operand a, Operand b, DType dtype,
                       const Builder::Finish& finish) {
  require(a.rank() > 0 && b.rank() > 0, "has an input with too few axes");
  const Sizes rows = a.rank() > 1 ? Sizes{a.shape[a.rank() - 2]} : Sizes{};
  const Sizes columns = b.rank() > 1 ? Sizes{b.shape.back()} : Sizes{};
  if (rows.empty()) a = builder.reshape(a, {1, a.size()});
  if (columns.empty()) b = builder.reshape(b, {b.size(), 1});
  const Index depth = builder.sizes().same(a.shape.back(), b.shape[b.rank() - 2]);
  const Sizes batch =
      builder.broadcast(part(a.shape, 0, a.rank() - 2), part(b.shape, 0, b.rank() - 2));
  const std::size_t row = batch.size();
  const Operand product = builder.matmul(
      dtype, joined(batch, {a.shape[a.rank() - 2], b.shape.back()}), {depth},
      [&](const Indices& at, const Indices& k) { return builder.at(a, with(at, row + 1, k[0])); },
      [&](const Indices& at, const Indices& k) { return builder.at(b, with(at, row, k[0])); },
      finish);
  return builder.reshape(product, joined(joined(batch, rows), columns));
}

Operand with_fused_activation(NodeContext& ctx, const Operand& y, const Operand& residual) {
  const std::string_view op = ctx.node.text("activation");
  if (op.empty() && !residual) return y;
  ctx->broadcast(y.shape, residual.shape);
  const std::vector<float> listed = ctx.floats("activation_params");
  const auto number = [&](std::string_view name, float fallback) {
    const std::size_t place = name == "alpha" ? 0 : 1;
    return place < listed.size() ? listed[place]
                                 : ctx.node.number("activation_" + std::string(name), fallback);
  };
  return ctx->map(y.dtype, y.shape, [&](const Indices& at) {
    Expr value = residual ? ctx->at(y, at) + ctx->at(residual, at) : ctx->at(y, at);
    if (op == "Clip") return minimum(maximum(value, listed.at(0)), listed.at(1));
    return op.empty() ? value : activation(op, value, number);
  });
}

}  // namespace ortlane::compiler
