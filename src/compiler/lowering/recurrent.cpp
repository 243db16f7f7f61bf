// Recurrent layers over a few steps, as in a streaming model. Each step is written out.

#include "compiler/lowering/builder.h"

namespace ortlane::compiler {
namespace {

// Each step is a kernel or two. Past this, cuDNN's kernel for the whole sequence is the better one.
constexpr std::int64_t kMaxSteps = 8;

/// Each is [batch, size].
struct LstmState {
  Operand hidden, cell;
};

/// `inputs` has the gates' products with the input, for every step and direction.
LstmState lstm_step(NodeContext& ctx, const Operand& inputs, std::int64_t step,
                    std::int64_t direction, const LstmState& state) {
  const Sizes& shape = state.hidden.shape;
  const Index& size = shape[1];
  const DType dtype = ctx[0].dtype;
  const Operand gates = ctx->matmul(
      DType::float32, {shape[0], size * 4}, {size},
      [&](const Indices& at, const Indices& k) { return ctx->at(state.hidden, {at[0], k[0]}); },
      [&](const Indices& at, const Indices& k) {
        return ctx->at(ctx[2], {direction, at[1], k[0]});
      },
      [&](const Expr& sum, const Indices& at) {
        return sum + ctx->at(inputs, {step, at[0], direction, at[1]});
      });
  enum Gate { kInput, kOutput, kForget, kCell };
  const auto gate = [&](Gate which, const Indices& at) {
    return compute(which == kCell ? Op::tanh : Op::sigmoid,
                   {ctx->at(gates, {at[0], at[1] + size * std::int64_t{which}})});
  };
  const Operand cell = ctx->map(dtype, shape, [&](const Indices& at) {
    return gate(kForget, at) * ctx->at(state.cell, at) + gate(kInput, at) * gate(kCell, at);
  });
  const Operand hidden = ctx->map(dtype, shape, [&](const Indices& at) {
    return gate(kOutput, at) * compute(Op::tanh, {ctx->at(cell, at)});
  });
  return {hidden, cell};
}

void lower_lstm(NodeContext& ctx) {
  const ir::Node& node = ctx.node;
  require(!ctx.has(4) && !ctx.has(7) && node.attribute("activations") == nullptr &&
              node.attribute("clip") == nullptr && node.integer("input_forget", 0) == 0 &&
              node.integer("layout", 0) == 0,
          "has a form that is not compiled");
  const Operand& x = ctx[0];
  const std::int64_t steps = fixed(x.shape.at(0));
  require(steps > 0 && steps <= kMaxSteps, "has more than 8 steps, or none");
  const Index& batch = x.shape.at(1);
  const std::int64_t directions = fixed(ctx[2].shape.at(0));
  const Index& size = ctx[2].shape.at(2);
  const Operand inputs = ctx->matmul(
      DType::float32, {steps, batch, directions, size * 4},
      {ctx->sizes().same(x.shape.at(2), ctx[1].shape.at(2))},
      [&](const Indices& at, const Indices& k) { return ctx->at(x, {at[0], at[1], k[0]}); },
      [&](const Indices& at, const Indices& k) { return ctx->at(ctx[1], {at[2], at[3], k[0]}); },
      [&](const Expr& sum, const Indices& at) {
        if (!ctx.has(3)) return sum;
        return sum + ctx->at(ctx[3], {at[2], at[3]}) + ctx->at(ctx[3], {at[2], at[3] + size * 4});
      });
  // The parts of the three outputs, by direction.
  std::array<std::vector<Operand>, 3> parts;
  for (std::int64_t direction = 0; direction < directions; ++direction) {
    const auto initial = [&](std::size_t input) {
      ctx->broadcast({batch, size}, ctx.optional(input).shape);
      return ctx->map(x.dtype, {batch, size}, [&](const Indices& at) {
        return ctx.has(input) ? ctx->at(ctx[input], {direction, at[0], at[1]}) : zero(x.dtype);
      });
    };
    const bool runs_backwards = direction == 1 || node.text("direction") == "reverse";
    LstmState state{initial(5), initial(6)};
    std::vector<Operand> hidden(steps);
    for (std::int64_t done = 0; done < steps; ++done) {
      const std::int64_t step = runs_backwards ? steps - 1 - done : done;
      state = lstm_step(ctx, inputs, step, direction, state);
      hidden[step] = ctx->reshape(state.hidden, {1, 1, batch, size});
    }
    parts[0].push_back(ctx->concatenate(hidden, 0));
    parts[1].push_back(ctx->reshape(state.hidden, {1, batch, size}));
    parts[2].push_back(ctx->reshape(state.cell, {1, batch, size}));
  }
  ctx.outputs = {ctx->concatenate(parts[0], 1), ctx->concatenate(parts[1], 0),
                 ctx->concatenate(parts[2], 0)};
}

constexpr Lowering kRecurrentLowerings[] = {{"LSTM", lower_lstm}};

}  // namespace

Lowerings recurrent_lowerings() { return kRecurrentLowerings; }

}  // namespace ortlane::compiler
