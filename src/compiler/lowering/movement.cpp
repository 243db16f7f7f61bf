// Operators that move elements or make them from shapes. Most end as index arithmetic in a reader.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/lowering/builder.h"

namespace ortlane::compiler {
namespace {

using ir::Integers;

Integers all_axes(std::size_t rank) {
  Integers axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// Gives the first input's elements in `shape`. `source` says where each comes from.
void give_moved(NodeContext& ctx, const Shape& shape,
                const std::function<Indices(Indices)>& source) {
  ctx.give(ctx->map(ctx[0].dtype, shape,
                    [&](const Indices& at) { return ctx->at(ctx[0], source(at)); }));
}

void lower_reshape(NodeContext& ctx) {
  Shape shape = ctx.integers("shape", 1).value();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && ctx.node.integer("allowzero", 0) == 0)
      shape[axis] = ctx[0].shape.at(axis);
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    require(element_count(shape) != 0, "infers a size of an empty tensor");
    *open = ctx[0].size() / -element_count(shape);
  }
  ctx.give(ctx->reshape(ctx[0], shape));
}

void lower_flatten(NodeContext& ctx) {
  const Shape& shape = ctx[0].shape;
  const std::int64_t stated = ctx.node.integer("axis", 1);
  const std::size_t axis = stated < 0 ? axis_of(stated, shape.size()) : std::size_t(stated);
  ctx.give(ctx->reshape(ctx[0],
                        {element_count(part(shape, 0, axis)), element_count(part(shape, axis))}));
}

void lower_squeeze(NodeContext& ctx) {
  Shape shape = ctx[0].shape;
  const Integers axes = ctx.integers("axes", 1).value_or(Integers{});
  for (const std::int64_t axis : axes) shape[axis_of(axis, shape.size())] = -1;
  std::erase(shape, axes.empty() ? 1 : -1);
  ctx.give(ctx->reshape(ctx[0], shape));
}

void lower_unsqueeze(NodeContext& ctx) {
  const Integers axes = ctx.integers("axes", 1).value();
  Shape shape(ctx[0].rank() + axes.size(), -1);
  for (const std::int64_t axis : axes) shape[axis_of(axis, shape.size())] = 1;
  std::size_t next = 0;
  for (std::int64_t& size : shape) size = size < 0 ? ctx[0].shape.at(next++) : size;
  ctx.give(ctx->reshape(ctx[0], shape));
}

void lower_transpose(NodeContext& ctx) {
  Integers reversed = all_axes(ctx[0].rank());
  std::ranges::reverse(reversed);
  ctx.give(ctx->transpose(ctx[0], ctx.integers("perm").value_or(reversed)));
}

void lower_slice(NodeContext& ctx) {
  const Integers starts = ctx.integers("starts", 1).value();
  const Integers ends = ctx.integers("ends", 2).value();
  const Integers axes = ctx.integers("axes", 3).value_or(all_axes(starts.size()));
  const Integers given_steps = ctx.integers("steps", 4).value_or(Integers(starts.size(), 1));
  Shape shape = ctx[0].shape;
  Integers firsts(shape.size(), 0);
  Integers steps(shape.size(), 1);
  for (std::size_t at = 0; at < starts.size(); ++at) {
    const std::size_t axis = axis_of(axes.at(at), shape.size());
    const std::int64_t size = shape[axis];
    const std::int64_t step = std::clamp(given_steps.at(at), -size - 1, size + 1);
    require(step != 0, "has a step of 0");
    if (size == 0) continue;
    const auto place = [&](std::int64_t given, std::int64_t lowest) {
      return std::clamp(given < 0 ? given + size : given, lowest, step > 0 ? size : size - 1);
    };
    firsts[axis] = place(starts[at], 0);
    // ONNX Runtime takes the largest integer for "to the end" in either direction.
    const bool to_start = step < 0 && (ends.at(at) == INT32_MAX || ends.at(at) == INT64_MAX);
    const std::int64_t distance =
        (to_start ? -1 : place(ends.at(at), step > 0 ? 0 : -1)) - firsts[axis];
    shape[axis] =
        std::max<std::int64_t>(ceil_div(step > 0 ? distance : -distance, std::abs(step)), 0);
    steps[axis] = step;
  }
  give_moved(ctx, shape, [&](Indices at) {
    for (std::size_t axis = 0; axis < at.size(); ++axis)
      at[axis] = at[axis] * steps[axis] + firsts[axis];
    return at;
  });
}

void lower_split(NodeContext& ctx) {
  const std::size_t axis = axis_of(ctx.node.integer("axis", 0), ctx[0].rank());
  const std::int64_t whole = ctx[0].shape[axis];
  const std::int64_t count = std::ssize(ctx.node.outputs);
  Integers sizes = ctx.integers("split", 1).value_or(Integers{});
  if (sizes.empty()) sizes.assign(count, ceil_div(whole, count));
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    give_moved(ctx, with(ctx[0].shape, axis, std::min(size, whole - start)),
               [&](const Indices& at) { return with(at, axis, at[axis] + start); });
    start += size;
  }
}

void lower_tile(NodeContext& ctx) {
  const Shape& source = ctx[0].shape;
  Shape shape = ctx.integers("repeats", 1).value();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) shape[axis] *= source.at(axis);
  give_moved(ctx, shape, [&](Indices at) {
    for (std::size_t axis = 0; axis < at.size(); ++axis) at[axis] = at[axis] % source[axis];
    return at;
  });
}

/// Where a place outside an axis takes its value from, in a mode of Pad other than "constant".
Index folded_back(const Index& place, std::int64_t size, std::string_view mode) {
  if (is_constant(in_range(place, size), 1)) return place;
  if (mode == "wrap") return place % size;
  const Expr last = integer(size - 1);
  Expr folded = integer(place);
  if (mode == "reflect" && size > 1) {
    folded = last - compute(Op::abs, {integer(place % (2 * size - 2)) - last});
  }
  return Index::of(minimum(maximum(folded, integer(0)), last), size);
}

void lower_pad(NodeContext& ctx) {
  const Integers pads = ctx.integers("pads", 1).value();
  const Integers axes = ctx.integers("axes", 3).value_or(all_axes(ctx[0].rank()));
  const std::string_view mode = ctx.node.text("mode", "constant");
  require(mode == "constant" || (ctx[0].size() > 0 && std::ranges::min(pads) >= 0),
          "crops and pads at once");
  Shape shape = ctx[0].shape;
  Integers before(shape.size());
  for (std::size_t at = 0; at < axes.size(); ++at) {
    const std::size_t axis = axis_of(axes[at], shape.size());
    before[axis] = pads.at(at);
    shape[axis] += pads.at(at) + pads.at(axes.size() + at);
  }
  const Expr fill =
      ctx.has(2) ? ctx->at(ctx[2], {}) : cast(ctx.node.number("value", 0), ctx[0].dtype);
  ctx.give(ctx->map(ctx[0].dtype, shape, [&](Indices at) {
    for (std::size_t axis = 0; axis < at.size(); ++axis) {
      at[axis] = at[axis] - before[axis];
      if (mode != "constant") at[axis] = folded_back(at[axis], ctx[0].shape[axis], mode);
    }
    return ctx->at_or(ctx[0], at, fill);
  }));
}

void lower_gather(NodeContext& ctx) {
  const Operand& data = ctx[0];
  const std::size_t axis = axis_of(ctx.node.integer("axis", 0), data.rank());
  const std::size_t after = axis + ctx[1].rank();
  const Shape shape =
      joined(joined(part(data.shape, 0, axis), ctx[1].shape), part(data.shape, axis + 1));
  ctx.give(ctx->map(data.dtype, shape, [&](const Indices& at) {
    const Indices from = joined(joined(part(at, 0, axis), {0}), part(at, after));
    return gathered(ctx.builder, data, from, axis, ctx->at(ctx[1], part(at, axis, after)));
  }));
}

void lower_gather_elements(NodeContext& ctx) {
  const std::size_t axis = axis_of(ctx.node.integer("axis", 0), ctx[0].rank());
  ctx.give(ctx->map(ctx[0].dtype, ctx[1].shape, [&](const Indices& at) {
    return gathered(ctx.builder, ctx[0], at, axis, ctx->at(ctx[1], at));
  }));
}

void lower_depth_to_space(NodeContext& ctx) {
  const Shape& in = ctx[0].shape;
  const std::int64_t block = ctx.node.integer("blocksize", 1);
  const std::int64_t channels = in.at(1) / (block * block);
  const bool channels_first = ctx.node.text("mode", "DCR") == "CRD";
  give_moved(
      ctx, {in[0], channels, in.at(2) * block, in.at(3) * block}, [&](Indices at) -> Indices {
        const Index phase = at[2] % block * block + at[3] % block;
        return {at[0], channels_first ? at[1] * (block * block) + phase : phase * channels + at[1],
                at[2] / block, at[3] / block};
      });
}

void lower_space_to_depth(NodeContext& ctx) {
  const Shape& in = ctx[0].shape;
  const std::int64_t block = ctx.node.integer("blocksize", 1);
  require(ctx.node.text("mode", "DCR") == "DCR", "has a mode that is not compiled");
  const Shape shape{in.at(0), in.at(1) * block * block, in.at(2) / block, in.at(3) / block};
  give_moved(ctx, shape, [&](Indices at) -> Indices {
    const Index phase = at[1] / in[1];
    return {at[0], at[1] % in[1], at[2] * block + phase / block, at[3] * block + phase % block};
  });
}

void lower_trilu(NodeContext& ctx) {
  const Expr diagonal = ctx.has(1) ? ctx->at(ctx[1], {}) : integer(0);
  const bool is_upper = ctx.node.integer("upper", 1) != 0;
  ctx.give(ctx->map(ctx[0].dtype, ctx[0].shape, [&](const Indices& at) {
    const Expr offset = integer(at.back() - at.at(at.size() - 2));
    const Expr kept = is_upper ? compute(Op::less_equal, {diagonal, offset})
                               : compute(Op::less_equal, {offset, diagonal});
    return select(kept, ctx->at(ctx[0], at), zero(ctx[0].dtype));
  }));
}

void lower_shape(NodeContext& ctx) {
  const std::int64_t rank = std::ssize(ctx[0].shape);
  const auto place = [&](std::int64_t given) {
    return std::size_t(std::clamp<std::int64_t>(given < 0 ? given + rank : given, 0, rank));
  };
  const std::size_t start = place(ctx.node.integer("start", 0));
  const Shape sizes =
      part(ctx[0].shape, start, std::max(start, place(ctx.node.integer("end", rank))));
  ctx.give(ctx->integers({std::ssize(sizes)}, sizes));
}

void lower_constant(NodeContext& ctx) {
  const ir::Attribute& stated = ctx.node.attributes.at(0);
  require(stated.value.has_value(), "has a type that is not compiled");
  ctx.give(ctx.read_constant(*stated.value));
}

void lower_constant_of_shape(NodeContext& ctx) {
  const ir::Attribute* stated = ctx.node.attribute("value");
  const Expr value =
      stated != nullptr ? ctx->at(ctx.read_constant(stated->value.value()), {}) : 0.0F;
  ctx.give(ctx->map(value->dtype, ctx.integers("shape", 0).value(),
                    [&](const Indices&) { return Expr(value); }));
}

void lower_range(NodeContext& ctx) {
  const DType dtype = ctx[0].dtype;
  const auto number = [&](std::size_t input) {
    const Scalar value = ctx.has(input) ? ctx.known(input).at(0) : Scalar{1, 1};
    return is_float(dtype) ? value.real : static_cast<double>(value.integer);
  };
  const double count = std::max(std::ceil((number(1) - number(0)) / number(2)), 0.0);
  require(count <= INT32_MAX, "has a tensor of more than 2^30 elements");
  const Expr step = ctx.has(2) ? ctx->at(ctx[2], {}) : integer(1);
  ctx.give(ctx->map(dtype, {static_cast<std::int64_t>(count)}, [&](const Indices& at) {
    return compute(Op::fma, {integer(at[0]), step, ctx->at(ctx[0], {})});
  }));
}

constexpr Lowering kMovementLowerings[] = {
    {"Reshape", lower_reshape},
    {"Flatten", lower_flatten},
    {"Squeeze", lower_squeeze},
    {"Unsqueeze", lower_unsqueeze},
    {"Transpose", lower_transpose},
    {"Slice", lower_slice},
    {"Split", lower_split},
    {"Concat",
     [](NodeContext& ctx) {
       ctx.give(ctx->concatenate(ctx.inputs, axis_of(ctx.node.integer("axis", 1), ctx[0].rank())));
     }},
    {"Expand",
     [](NodeContext& ctx) {
       give_moved(ctx, broadcast(ctx[0].shape, ctx.integers("shape", 1).value()), std::identity());
     }},
    {"Tile", lower_tile},
    {"Pad", lower_pad},
    {"Gather", lower_gather},
    {"GatherElements", lower_gather_elements},
    {"DepthToSpace", lower_depth_to_space},
    {"SpaceToDepth", lower_space_to_depth},
    {"Trilu ms.Trilu", lower_trilu},
    {"Shape", lower_shape},
    {"Size", [](NodeContext& ctx) { ctx.give(ctx->integers({}, {ctx[0].size()})); }},
    {"Constant", lower_constant},
    {"ConstantOfShape", lower_constant_of_shape},
    {"Range ms.Range", lower_range},
};

}  // namespace

Lowerings movement_lowerings() { return kMovementLowerings; }

// ONNX Runtime's CUDA kernel also gives zero for an index out of range.
Expr gathered(Builder& builder, const Operand& data, Indices at, std::size_t axis,
              const Expr& index) {
  const std::int64_t size = data.shape.at(axis);
  require(size > 0, "gathers from an empty tensor");
  const Expr place = select(less(index, integer(0)), index + integer(size), index);
  const Expr inside = minimum(maximum(place, integer(0)), integer(size - 1));
  at.at(axis) = Index::of(inside, size);
  return select(compute(Op::equal, {place, inside}), builder.at(data, at), zero(data.dtype));
}

}  // namespace ortlane::compiler
