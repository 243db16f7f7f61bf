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
void give_moved(NodeContext& ctx, const Sizes& shape,
                const std::function<Indices(Indices)>& source) {
  ctx.give(ctx->map(ctx[0].dtype, shape,
                    [&](const Indices& at) { return ctx->at(ctx[0], source(at)); }));
}

/// A number of elements, which a formula may give as negative.
Index at_least_zero(NodeContext& ctx, const Index& count) {
  if (has_count(count) && count.min() >= 0) return count;
  return ctx->sizes().is_less(0, count) ? count : 0;
}

/// The size that Reshape infers for a -1, where the other sizes have `others` elements.
Index open_size(NodeContext& ctx, const Index& others) {
  require(others != 0, "infers a size of an empty tensor");
  const Index count = ctx[0].size();
  if (others.constant()) return count / others.offset();
  // It is usually a constant, or a multiple of one of the input's sizes.
  const Shape example = ctx->sizes().example();
  for (const Index& unit : joined({1}, ctx[0].shape)) {
    const std::int64_t divisor = std::max<std::int64_t>(evaluate(others * unit, example), 1);
    const Index size = unit * (evaluate(count, example) / divisor);
    if (size * others == count) return size;
  }
  return ctx->sizes().size_from(integer(count) / integer(others));
}

void lower_reshape(NodeContext& ctx) {
  Sizes shape = ctx.sizes("shape", 1).value();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && ctx.node.integer("allowzero", 0) == 0)
      shape[axis] = ctx[0].shape.at(axis);
  }
  if (const auto open = std::ranges::find(shape, Index(-1)); open != shape.end())
    *open = open_size(ctx, count_of(shape) * -1);
  ctx.give(ctx->reshape(ctx[0], shape));
}

void lower_flatten(NodeContext& ctx) {
  const Sizes& shape = ctx[0].shape;
  const std::int64_t stated = ctx.node.integer("axis", 1);
  const std::size_t axis = stated < 0 ? axis_of(stated, shape.size()) : std::size_t(stated);
  ctx.give(ctx->reshape(ctx[0], {count_of(part(shape, 0, axis)), count_of(part(shape, axis))}));
}

void lower_squeeze(NodeContext& ctx) {
  Sizes shape = ctx[0].shape;
  const Integers axes = ctx.integers("axes", 1).value_or(Integers{});
  for (const std::int64_t axis : axes) shape[axis_of(axis, shape.size())] = -1;
  std::erase_if(shape, [&](const Index& size) {
    return axes.empty() ? ctx->sizes().is_equal(size, 1) : size == -1;
  });
  ctx.give(ctx->reshape(ctx[0], shape));
}

void lower_unsqueeze(NodeContext& ctx) {
  const Integers axes = ctx.integers("axes", 1).value();
  Sizes shape(ctx[0].rank() + axes.size(), Index(-1));
  for (const std::int64_t axis : axes) shape[axis_of(axis, shape.size())] = 1;
  std::size_t next = 0;
  for (Index& size : shape) size = size == -1 ? ctx[0].shape.at(next++) : size;
  ctx.give(ctx->reshape(ctx[0], shape));
}

void lower_transpose(NodeContext& ctx) {
  Integers reversed = all_axes(ctx[0].rank());
  std::ranges::reverse(reversed);
  ctx.give(ctx->transpose(ctx[0], ctx.integers("perm").value_or(reversed)));
}

void lower_slice(NodeContext& ctx) {
  const Sizes starts = ctx.sizes("starts", 1).value();
  const Sizes ends = ctx.sizes("ends", 2).value();
  const Integers axes = ctx.integers("axes", 3).value_or(all_axes(starts.size()));
  const Integers given_steps = ctx.integers("steps", 4).value_or(Integers(starts.size(), 1));
  RuntimeSizes& sizes = ctx->sizes();
  Sizes shape = ctx[0].shape;
  Indices firsts(shape.size());
  Integers steps(shape.size(), 1);
  for (std::size_t at = 0; at < starts.size(); ++at) {
    const std::size_t axis = axis_of(axes.at(at), shape.size());
    const Index size = shape[axis];
    const std::int64_t step = std::clamp(given_steps.at(at), -size.max() - 1, size.max() + 1);
    require(step != 0, "has a step of 0");
    if (size == 0) continue;
    const auto place = [&](const Index& given, std::int64_t lowest) {
      return sizes.clamp(sizes.is_less(given, 0) ? given + size : given, lowest,
                         step > 0 ? size : size - 1);
    };
    firsts[axis] = place(starts[at], 0);
    // ONNX Runtime takes the largest integer for "to the end" in either direction.
    const bool to_start = step < 0 && (ends.at(at) == INT32_MAX || ends.at(at) == INT64_MAX);
    const Index distance = (to_start ? -1 : place(ends.at(at), step > 0 ? 0 : -1)) - firsts[axis];
    const Index count = ceil_div(step > 0 ? distance : distance * -1, std::abs(step));
    shape[axis] = at_least_zero(ctx, count);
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
  const Index whole = ctx[0].shape[axis];
  const std::int64_t count = std::ssize(ctx.node.outputs);
  Sizes sizes = ctx.sizes("split", 1).value_or(Sizes{});
  if (sizes.empty()) sizes.assign(count, ceil_div(whole, count));
  Index start;
  for (const Index& size : sizes) {
    const Index own = ctx->sizes().clamp(size, 0, whole - start);
    give_moved(ctx, with(ctx[0].shape, axis, own),
               [&](const Indices& at) { return with(at, axis, at[axis] + start); });
    start = start + own;
  }
  require(ctx->sizes().is_equal(start, whole), "has parts that do not add up");
}

void lower_expand(NodeContext& ctx) {
  const Sizes shape = ctx->broadcast(ctx[0].shape, ctx.sizes("shape", 1).value());
  if (shape == ctx[0].shape) return ctx.give(ctx[0]);
  give_moved(ctx, shape, std::identity());
}

void lower_tile(NodeContext& ctx) {
  const Sizes& source = ctx[0].shape;
  Sizes shape = ctx.sizes("repeats", 1).value();
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = shape[axis] * source.at(axis);
  give_moved(ctx, shape, [&](Indices at) {
    for (std::size_t axis = 0; axis < at.size(); ++axis) {
      if (shape[axis] != source[axis]) at[axis] = at[axis] % fixed(source[axis]);
    }
    return at;
  });
}

/// Where a place outside an axis takes its value from, in a mode of Pad other than "constant".
Index folded_back(const Index& place, const Index& size, std::string_view mode) {
  if (is_constant(in_range(place, size), 1)) return place;
  require(!has_count(size), "pads an axis whose size depends on the data");
  if (mode == "wrap") return place % fixed(size);
  const Expr last = integer(size - 1);
  Expr folded = integer(place);
  if (mode == "reflect" && size != 1) {
    const Expr in_period =
        size.constant() ? integer(place % (2 * size.offset() - 2)) : compute(Op::abs, {folded});
    folded = last - compute(Op::abs, {in_period - last});
  }
  return Index::of(minimum(maximum(folded, integer(0)), last), size.max());
}

void lower_pad(NodeContext& ctx) {
  const Sizes pads = ctx.sizes("pads", 1).value();
  const Integers axes = ctx.integers("axes", 3).value_or(all_axes(ctx[0].rank()));
  const std::string_view mode = ctx.node.text("mode", "constant");
  const auto crops = [&](const Index& pad) { return ctx->sizes().is_less(pad, 0); };
  require(mode == "constant" || (ctx[0].size() != 0 && std::ranges::none_of(pads, crops)),
          "crops and pads at once");
  Sizes shape = ctx[0].shape;
  Indices before(shape.size());
  for (std::size_t at = 0; at < axes.size(); ++at) {
    const std::size_t axis = axis_of(axes[at], shape.size());
    const Index& after = pads.at(axes.size() + at);
    before[axis] = pads.at(at);
    require(mode != "reflect" || shape[axis].constant() ||
                (ctx->sizes().is_less(before[axis], shape[axis]) &&
                 ctx->sizes().is_less(after, shape[axis])),
            "reflects more than once");
    shape[axis] = shape[axis] + before[axis] + after;
  }
  const Expr fill =
      ctx.has(2) ? ctx->at(ctx[2], {}) : cast(ctx.node.number("value", 0), ctx[0].dtype);
  ctx.give(ctx->map(ctx[0].dtype, shape, [&](Indices at) {
    for (std::size_t axis = 0; axis < at.size(); ++axis) {
      at[axis] = at[axis] - before[axis];
      if (mode != "constant" && shape[axis] != ctx[0].shape[axis])
        at[axis] = folded_back(at[axis], ctx[0].shape[axis], mode);
    }
    return ctx->at_or(ctx[0], at, fill);
  }));
}

Expr from_the_start(const Expr& index, const Index& size) {
  return select(less(index, integer(0)), index + integer(size), index);
}

Expr clamped_place(const Expr& index, const Index& size) {
  // In this order, the place is inside the capacity even where a count is 0.
  return maximum(minimum(from_the_start(index, size), integer(size - 1)), integer(0));
}

Expr names_an_element(const Expr& index, const Index& size) {
  const Expr is_inside =
      compute(Op::equal, {from_the_start(index, size), clamped_place(index, size)});
  return has_count(size) ? is_inside & less(integer(0), integer(size)) : is_inside;
}

void lower_gather(NodeContext& ctx) {
  const Operand& data = ctx[0];
  const std::size_t axis = axis_of(ctx.node.integer("axis", 0), data.rank());
  const std::size_t after = axis + ctx[1].rank();
  const Sizes shape =
      joined(joined(part(data.shape, 0, axis), ctx[1].shape), part(data.shape, axis + 1));
  ctx.give(ctx->map(data.dtype, shape, [&](const Indices& at) {
    const Indices from = joined(joined(part(at, 0, axis), {0}), part(at, after));
    return gathered(ctx.builder, data, from, axis, ctx->at(ctx[1], part(at, axis, after)));
  }));
}

void lower_gather_elements(NodeContext& ctx) {
  const std::size_t axis = axis_of(ctx.node.integer("axis", 0), ctx[0].rank());
  for (std::size_t other = 0; other < ctx[0].rank(); ++other) {
    require(other == axis || !ctx->sizes().is_less(ctx[0].shape[other], ctx[1].shape.at(other)),
            "has inputs whose shapes do not fit");
  }
  ctx.give(ctx->map(ctx[0].dtype, ctx[1].shape, [&](const Indices& at) {
    return gathered(ctx.builder, ctx[0], at, axis, ctx->at(ctx[1], at));
  }));
}

void lower_gather_nd(NodeContext& ctx) {
  const Operand& data = ctx[0];
  const std::size_t last = ctx[1].rank() - 1;
  const auto batch = static_cast<std::size_t>(ctx.node.integer("batch_dims", 0));
  const std::size_t end = batch + static_cast<std::size_t>(fixed(ctx[1].shape.at(last)));
  require(data.size() != 0 && batch <= last, "gathers from an empty tensor");
  for (std::size_t axis = 0; axis < batch; ++axis)
    ctx->sizes().same(data.shape.at(axis), ctx[1].shape[axis]);
  const Sizes shape = joined(part(ctx[1].shape, 0, last), part(data.shape, end));
  ctx.give(ctx->map(data.dtype, shape, [&](const Indices& at) {
    Indices from = part(at, 0, batch);
    Expr is_inside = boolean(true);
    for (std::size_t axis = batch; axis < end; ++axis) {
      const Index& size = data.shape[axis];
      const Expr index = ctx->at(ctx[1], joined(part(at, 0, last), {std::int64_t(axis - batch)}));
      from.push_back(Index::of(clamped_place(index, size), size.max()));
      is_inside = is_inside & names_an_element(index, size);
    }
    return select(is_inside, ctx->at(data, joined(from, part(at, last))), zero(data.dtype));
  }));
}

/// Each element looks for the last index that names it, so this suits only small tensors, such as
/// the masks that exporters fill with `mask[..., :length] = part`.
void lower_scatter_nd(NodeContext& ctx) {
  constexpr std::int64_t kMaxComparisons = std::int64_t{1} << 24;
  const Operand& data = ctx[0];
  require(ctx.node.text("reduction", "none") == "none", "has a mode that is not compiled");
  if (ctx[2].size() == 0) return ctx.give(data);
  const std::int64_t depth = fixed(ctx[1].shape.at(ctx[1].rank() - 1));
  const Index count = ctx[1].size() / std::max<std::int64_t>(depth, 1);
  const Sizes targets = part(data.shape, 0, depth);
  require(depth > 0 && count.max() * count_of(targets).max() <= kMaxComparisons,
          "has too many indices");
  const Operand indices = ctx->reshape(ctx[1], {count, depth});
  const Operand updates = ctx->reshape(ctx[2], joined({count}, part(data.shape, depth)));
  const auto row_if_named = [&](const Indices& at, const Indices& row) {
    Expr is_named = has_count(count) ? in_range(row[0], count) : boolean(true);
    for (std::int64_t axis = 0; axis < depth; ++axis) {
      // ONNX Runtime's CUDA kernel also clamps an index that is out of range.
      const Expr place = clamped_place(ctx->at(indices, {row[0], axis}), targets[axis]);
      is_named = is_named & compute(Op::equal, {place, integer(at[axis])});
    }
    return select(is_named, integer(row[0]), integer(-1));
  };
  const Operand rows = ctx->reduce(Reduction::maximum, DType::int32, targets,
                                   {has_count(count) ? count.max() : count}, row_if_named);
  ctx.give(ctx->map(data.dtype, data.shape, [&](const Indices& at) {
    const Expr row = ctx->at(rows, part(at, 0, depth));
    return select(less(row, integer(0)), ctx->at(data, at),
                  gathered(ctx.builder, updates, joined({0}, part(at, depth)), 0, row));
  }));
}

void lower_depth_to_space(NodeContext& ctx) {
  const Sizes& in = ctx[0].shape;
  const std::int64_t block = ctx.node.integer("blocksize", 1);
  const std::int64_t channels = fixed(in.at(1)) / (block * block);
  const bool channels_first = ctx.node.text("mode", "DCR") == "CRD";
  give_moved(
      ctx, {in[0], channels, in.at(2) * block, in.at(3) * block}, [&](Indices at) -> Indices {
        const Index phase = at[2] % block * block + at[3] % block;
        return {at[0], channels_first ? at[1] * (block * block) + phase : phase * channels + at[1],
                at[2] / block, at[3] / block};
      });
}

void lower_space_to_depth(NodeContext& ctx) {
  const Sizes& in = ctx[0].shape;
  const std::int64_t block = ctx.node.integer("blocksize", 1);
  require(ctx.node.text("mode", "DCR") == "DCR", "has a mode that is not compiled");
  const std::int64_t channels = fixed(in.at(1));
  const Sizes shape{in[0], channels * block * block, in.at(2) / block, in.at(3) / block};
  require(ctx->sizes().is_equal(count_of(shape), ctx[0].size()), "has a part of a block");
  give_moved(ctx, shape, [&](Indices at) -> Indices {
    const Index phase = at[1] / channels;
    return {at[0], at[1] % channels, at[2] * block + phase / block, at[3] * block + phase % block};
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
  const Sizes sizes =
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
  ctx.give(ctx->map(value->dtype, ctx.sizes("shape", 0).value(),
                    [&](const Indices&) { return Expr(value); }));
}

/// How many numbers a Range gives.
Index count_in_range(NodeContext& ctx) {
  const bool takes_floats = is_float(ctx[0].dtype);
  const auto number = [&](std::size_t input) {
    const Scalar value = ctx.has(input) ? ctx.known(input).at(0) : Scalar{1, 1};
    return takes_floats ? value.real : static_cast<double>(value.integer);
  };
  if (ctx->elements(ctx[0]) != nullptr && ctx->elements(ctx[1]) != nullptr) {
    const double count = std::max(std::ceil((number(1) - number(0)) / number(2)), 0.0);
    require(count <= INT32_MAX, "has a tensor of more than 2^30 elements");
    return static_cast<std::int64_t>(count);
  }
  const auto whole = [&](std::size_t input) {
    const Expr value = ctx->formulas(ctx[input]).at(0);
    const Expr size = value->op == Op::cast ? value->operands[0] : value;
    const Expr rounded = cast(size, DType::int64);
    require(ctx->sizes().decide(compute(Op::equal, {rounded, value})),
            "starts or ends at a fraction");
    return ctx->sizes().size_from(rounded);
  };
  const auto step = static_cast<std::int64_t>(number(2));
  require(step != 0 && static_cast<double>(step) == number(2), "has a step that is a fraction");
  return at_least_zero(ctx, ceil_div((whole(1) - whole(0)) * (step > 0 ? 1 : -1), std::abs(step)));
}

void lower_range(NodeContext& ctx) {
  const Expr step = ctx.has(2) ? ctx->at(ctx[2], {}) : integer(1);
  ctx.give(ctx->map(ctx[0].dtype, {count_in_range(ctx)}, [&](const Indices& at) {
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
    {"Expand", lower_expand},
    {"Tile", lower_tile},
    {"Pad", lower_pad},
    {"Gather", lower_gather},
    {"GatherElements", lower_gather_elements},
    {"GatherND", lower_gather_nd},
    {"ScatterND", lower_scatter_nd},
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
  const Index& size = data.shape.at(axis);
  require(size != 0, "gathers from an empty tensor");
  at.at(axis) = Index::of(clamped_place(index, size), size.max());
  return select(names_an_element(index, size), builder.at(data, at), zero(data.dtype));
}

}  // namespace ortlane::compiler
