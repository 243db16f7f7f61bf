// Convolutions, pooling and resizing, over any number of spatial axes.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/lowering/builder.h"

namespace ortlane::compiler {
namespace {

// A window of up to this many taps is unrolled, which lets it fuse like element-wise work.
constexpr std::int64_t kMaxUnrolledTaps = 81;

/// A sliding window's attributes. Each list has an item for each spatial axis.
struct Window {
  Sizes input, before, after, output;
  Shape size, stride, dilation;

  Window(const NodeContext& ctx, Shape taps) : input(part(ctx[0].shape, 2)), size(std::move(taps)) {
    const std::size_t rank = input.size();
    stride = ctx.integers("strides").value_or(Shape(rank, 1));
    dilation = ctx.integers("dilations").value_or(Shape(rank, 1));
    const Shape pads = ctx.integers("pads").value_or(Shape(2 * rank, 0));
    require(size.size() == rank && stride.size() == rank && dilation.size() == rank &&
                pads.size() == 2 * rank,
            "has attributes that do not fit its input");
    before = sizes_of(part(pads, 0, rank));
    after = sizes_of(part(pads, rank));
  }

  std::int64_t span(std::size_t axis) const { return (size[axis] - 1) * dilation[axis] + 1; }

  void share_padding(std::size_t axis, const Index& total, bool more_after) {
    before[axis] = more_after ? total / 2 : total - total / 2;
    after[axis] = total - before[axis];
  }

  /// Settles the padding and the output's sizes.
  void slide(const ir::Node& node, RuntimeSizes& sizes) {
    const std::string_view mode = node.text("auto_pad", "NOTSET");
    for (std::size_t axis = 0; axis < input.size(); ++axis) {
      if (mode == "VALID") share_padding(axis, 0, true);
      if (mode.starts_with("SAME")) {
        const Index reach = (ceil_div(input[axis], stride[axis]) - 1) * stride[axis] + span(axis);
        require(!sizes.is_less(reach, input[axis]) && dilation[axis] == 1,
                "has a padding that is not compiled");
        share_padding(axis, reach - input[axis], mode == "SAME_UPPER");
      }
      const Index room = input[axis] + before[axis] + after[axis] - span(axis);
      require(!sizes.is_less(room, 0), "has a window that is larger than its input");
      Index last = room / stride[axis];
      if (node.integer("ceil_mode", 0) != 0) {
        // The last window must start inside the input.
        const Index rounded_up = ceil_div(room, stride[axis]);
        if (sizes.is_less(rounded_up * stride[axis], input[axis] + before[axis])) last = rounded_up;
      }
      output.push_back(last + 1);
    }
  }

  Index place(std::size_t axis, const Index& at, const Index& tap) const {
    return at * stride[axis] + tap * dilation[axis] - before[axis];
  }

  /// `leading`, and then where the taps lie for the output's last indices in `at`.
  Indices places(Indices leading, const Indices& at, const Indices& taps) const {
    for (std::size_t axis = 0; axis < input.size(); ++axis) {
      leading.push_back(place(axis, at[at.size() - input.size() + axis], taps[axis]));
    }
    return leading;
  }
};

Expr plus_bias(NodeContext& ctx, const Expr& sum, const Index& channel) {
  return ctx.has(2) ? sum + ctx->at(ctx[2], {channel}) : sum;
}

Operand depthwise_convolution(NodeContext& ctx, const Window& window, const Sizes& shape) {
  const Operand& x = ctx[0];
  const std::int64_t multiplier = fixed(shape[1]) / fixed(x.shape[1]);
  // With the channels last, neighbouring threads read neighbouring weights.
  const Operand taps = ctx->pinned(
      ctx->transpose(ctx->reshape(ctx[1], {shape[1], element_count(window.size)}), {1, 0}));
  const auto term = [&](const Indices& at, const Indices& tap) {
    return ctx->at_or(x, window.places({at[0], at[1] / multiplier}, at, tap), zero(x.dtype)) *
           ctx->at(taps, {flatten(tap, window.size), at[1]});
  };
  const auto finish = [&](const Expr& sum, const Indices& at) {
    return plus_bias(ctx, sum, at[1]);
  };
  return ctx->reduce(Reduction::sum, x.dtype, shape, sizes_of(window.size), term, finish,
                     kMaxUnrolledTaps);
}

/// An implicit matrix product: its rows are pixels, its depth taps and channels, and its batch
/// groups.
Operand dense_convolution(NodeContext& ctx, const Window& window, const Sizes& shape) {
  const Operand& x = ctx[0];
  const std::int64_t inputs = fixed(ctx[1].shape[1]);
  const std::int64_t groups = fixed(x.shape[1]) / inputs;
  const std::int64_t outputs = fixed(shape[1]) / groups;
  const auto channel = [&](const Indices& at) { return at[1] * outputs + at[2]; };
  const Operand grouped = ctx->matmul(
      x.dtype, joined({shape[0], groups, outputs}, window.output),
      sizes_of(joined(window.size, {inputs})),
      [&](const Indices& at, const Indices& k) {
        return ctx->at_or(x, window.places({at[0], at[1] * inputs + k.back()}, at, k),
                          zero(x.dtype));
      },
      [&](const Indices& at, const Indices& k) {
        return ctx->at(ctx[1], joined({channel(at), k.back()}, part(k, 0, k.size() - 1)));
      },
      [&](const Expr& sum, const Indices& at) { return plus_bias(ctx, sum, channel(at)); });
  if (groups == 1 && window.input.size() <= 2 && is_fixed(x.shape) &&
      ctx->elements(grouped) == nullptr) {
    const auto pair = [](const Shape& sizes, std::int64_t missing) {
      return std::array{sizes.size() > 1 ? sizes.front() : missing, sizes.back()};
    };
    ctx->last_loop().convolution = {fixed(shape[0]),
                                    inputs,
                                    pair(fixed(window.input), 1),
                                    pair(fixed(window.output), 1),
                                    pair(window.size, 1),
                                    pair(window.stride, 1),
                                    pair(fixed(window.before), 0),
                                    pair(window.dilation, 1)};
  }
  return ctx->reshape(grouped, shape);
}

void lower_convolution(NodeContext& ctx) {
  require(ctx[0].size() != 0 && ctx[1].size() != 0 && ctx[0].rank() > 2, "has an empty input");
  Window window(ctx, fixed(part(ctx[1].shape, 2)));
  window.slide(ctx.node, ctx->sizes());
  const Sizes shape = joined({ctx[0].shape[0], ctx[1].shape[0]}, window.output);
  const bool is_depthwise = ctx[1].shape[1] == 1 && ctx[0].shape[1] != 1;
  const Operand y = (is_depthwise ? depthwise_convolution : dense_convolution)(ctx, window, shape);
  ctx.give(with_fused_activation(ctx, y, ctx.optional(3)));
}

/// An output at `p * stride + phase`, before cropping, reads only the taps `phase + t * stride`, at
/// the inputs `p - t`. So the phases are further output channels of a small plain convolution.
void lower_transposed_convolution(NodeContext& ctx) {
  const Operand& x = ctx[0];
  require(x.size() != 0 && ctx[1].size() != 0 && x.rank() > 2, "has an empty input");
  require(ctx.node.attribute("output_shape") == nullptr &&
              !ctx.node.text("auto_pad").starts_with("SAME"),
          "derives its padding from its output");
  const Window window(ctx, fixed(part(ctx[1].shape, 2)));
  const std::size_t rank = window.input.size();
  const Shape extra = ctx.integers("output_padding").value_or(Shape(rank, 0));
  const std::int64_t groups = ctx.node.integer("group", 1);
  const std::int64_t inputs = fixed(x.shape[1]) / groups;
  const std::int64_t outputs = fixed(ctx[1].shape[1]);
  Sizes shape{x.shape[0], groups * outputs};
  Sizes steps;
  Sizes taps;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const Index end = (window.input[axis] - 1) * window.stride[axis] + window.span(axis) +
                      extra.at(axis) - window.after[axis];
    shape.push_back(end - window.before[axis]);
    steps.push_back(ceil_div(end, window.stride[axis]));
    taps.emplace_back(ceil_div(window.span(axis), window.stride[axis]));
  }
  // The variables are the image, the group, the steps, the phases and the channel.
  const Operand phases = ctx->matmul(
      x.dtype,
      joined(joined({x.shape[0], groups}, steps), sizes_of(joined(window.stride, {outputs}))),
      joined(taps, {inputs}),
      [&](const Indices& at, const Indices& k) {
        Indices from{at[0], at[1] * inputs + k.back()};
        for (std::size_t axis = 0; axis < rank; ++axis) from.push_back(at[2 + axis] - k[axis]);
        return ctx->at_or(x, from, zero(x.dtype));
      },
      [&](const Indices& at, const Indices& k) {
        Indices from{at[1] * inputs + k.back(), at.back()};
        Expr is_tap = boolean(true);
        for (std::size_t axis = 0; axis < rank; ++axis) {
          const Index tap = k[axis] * window.stride[axis] + at[2 + rank + axis];
          is_tap = is_tap & in_range(tap % window.dilation[axis], 1);
          from.push_back(tap / window.dilation[axis]);
        }
        return select(is_tap, ctx->at_or(ctx[1], from, zero(x.dtype)), zero(x.dtype));
      },
      [&](const Expr& sum, const Indices& at) {
        return plus_bias(ctx, sum, at[1] * outputs + at.back());
      });
  ctx.give(ctx->map(x.dtype, shape, [&](const Indices& at) {
    Indices from(3 + 2 * rank);
    from[0] = at[0];
    from[1] = at[1] / outputs;
    from.back() = at[1] % outputs;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const Index uncropped = at[2 + axis] + window.before[axis];
      from[2 + axis] = uncropped / window.stride[axis];
      from[2 + rank + axis] = uncropped % window.stride[axis];
    }
    return ctx->at(phases, from);
  }));
}

/// How many taps of one output's window an average counts.
Expr counted_taps(const Window& window, const Indices& at, bool counts_padding) {
  Expr count = 1.0F;
  for (std::size_t axis = 0; axis < window.input.size(); ++axis) {
    const Index before = counts_padding ? window.before[axis] : 0;
    const Index extent = before + window.input[axis] + (counts_padding ? window.after[axis] : 0);
    Expr along = 0.0F;
    for (std::int64_t tap = 0; tap < window.size[axis]; ++tap) {
      along = along + in_range(window.place(axis, at[2 + axis], tap) + before, extent);
    }
    count = count * along;
  }
  return count;
}

void lower_pool(NodeContext& ctx) {
  const Operand& x = ctx[0];
  Window window(ctx, ctx.integers("kernel_shape").value());
  window.slide(ctx.node, ctx->sizes());
  const bool is_average = ctx.node.is("AveragePool");
  const Reduction reduction = is_average ? Reduction::sum : Reduction::maximum;
  const auto term = [&](const Indices& at, const Indices& tap) {
    return ctx->at_or(x, window.places({at[0], at[1]}, at, tap), identity_of(reduction, x.dtype));
  };
  const auto finish = [&](const Expr& result, const Indices& at) {
    if (!is_average) return result;
    return result / counted_taps(window, at, ctx.node.integer("count_include_pad", 0) != 0);
  };
  ctx.give(ctx->reduce(reduction, x.dtype, joined(part(x.shape, 0, 2), window.output),
                       sizes_of(window.size), term, finish, kMaxUnrolledTaps));
}

/// Where each output of a Resize lies in the input, along one axis.
std::vector<float> source_places(const NodeContext& ctx, std::int64_t from, std::int64_t to,
                                 float scale) {
  const std::string_view mode =
      ctx.node.text("coordinate_transformation_mode",
                    ctx.opset < 11 || ctx.node.is("Upsample") ? "asymmetric" : "half_pixel");
  std::vector<float> places;
  for (std::int64_t index = 0; index < to; ++index) {
    const auto at = static_cast<float>(index);
    if (mode == "asymmetric") {
      places.push_back(at / scale);
    } else if (mode == "align_corners") {
      places.push_back(to == 1 ? 0 : at * float(from - 1) / float(to - 1));
    } else if (mode == "tf_half_pixel_for_nn") {
      places.push_back((at + 0.5F) / scale);
    } else {
      require(mode == "half_pixel" || mode == "pytorch_half_pixel",
              "has a mode that is not compiled");
      places.push_back(to == 1 && mode != "half_pixel" ? 0 : (at + 0.5F) / scale - 0.5F);
    }
  }
  return places;
}

float nearest(const NodeContext& ctx, float place, float scale) {
  if (ctx.opset < 11) return scale < 1 ? std::ceil(place) : std::floor(place);
  const std::string_view mode = ctx.node.text("nearest_mode", "round_prefer_floor");
  if (mode == "floor") return std::floor(place);
  if (mode == "ceil") return std::ceil(place);
  return mode == "round_prefer_floor" ? std::ceil(place - 0.5F) : std::floor(place + 0.5F);
}

/// `table[at]`, as arithmetic if the table repeats each index equally often.
std::function<Index(const Index&)> looked_up(Builder& builder, const Shape& table,
                                             const Index& size) {
  const std::int64_t repeats = std::max<std::int64_t>(std::ssize(table) / size.max(), 1);
  std::int64_t at = 0;
  if (std::ranges::all_of(table, [&](std::int64_t item) { return item == at++ / repeats; })) {
    return [=](const Index& index) { return index / repeats; };
  }
  const Operand stored = builder.integers({std::ssize(table)}, sizes_of(table));
  return [&builder, size, stored](const Index& index) {
    const Expr place = maximum(builder.at(stored, {index}), integer(0));
    return Index::of(minimum(place, integer(size - 1)), size.max());
  };
}

/// Its tables are those of the capacities. With a whole scale, they start like those of any size.
Operand resize_axis(NodeContext& ctx, const Operand& x, std::size_t axis, const Index& size,
                    float scale) {
  const std::int64_t from = x.shape[axis].max();
  const std::int64_t to = size.max();
  const bool is_nearest = ctx.node.text("mode", "nearest") == "nearest";
  Shape lower;
  Shape upper;
  std::vector<Scalar> shares;
  for (const float exact : source_places(ctx, from, to, scale)) {
    const float place =
        std::clamp(is_nearest ? nearest(ctx, exact, scale) : exact, 0.0F, float(from - 1));
    lower.push_back(static_cast<std::int64_t>(place));
    upper.push_back(std::min(lower.back() + 1, from - 1));
    shares.push_back({place - std::floor(place)});
  }
  const auto first = looked_up(ctx.builder, lower, x.shape[axis]);
  const auto second = looked_up(ctx.builder, upper, x.shape[axis]);
  const Operand share = ctx->literal(DType::float32, {to}, shares);
  return ctx->map(is_nearest ? x.dtype : DType::float32, with(x.shape, axis, size),
                  [&](const Indices& at) {
                    Expr near = ctx->at(x, with(at, axis, first(at[axis])));
                    if (is_nearest) return near;
                    const Expr weight = ctx->at(share, {at[axis]});
                    return compute(Op::fma, {ctx->at(x, with(at, axis, second(at[axis]))), weight,
                                             near * (1.0F - weight)});
                  });
}

void lower_resize(NodeContext& ctx) {
  const ir::Node& node = ctx.node;
  const std::string_view mode = node.text("mode", "nearest");
  require((mode == "nearest" || (mode == "linear" && is_float(ctx[0].dtype))) &&
              node.integer("antialias", 0) == 0 &&
              node.text("keep_aspect_ratio_policy", "stretch") == "stretch" &&
              node.text("coordinate_transformation_mode") != "tf_crop_and_resize",
          "has a mode that is not compiled");
  require(ctx[0].size() != 0, "has an empty input");
  const Sizes sizes = ctx.sizes("sizes", 3).value_or(Sizes{});
  const std::vector<float> scales =
      ctx.floats("scales", ctx.opset < 11 || node.is("Upsample") ? 1 : 2);
  Shape axes(ctx[0].rank());
  std::iota(axes.begin(), axes.end(), 0);
  axes = ctx.integers("axes").value_or(axes);
  Operand y = ctx[0];
  for (std::size_t at = 0; at < axes.size(); ++at) {
    const std::size_t axis = axis_of(axes[at], y.rank());
    const auto usual = [&](const Index& size) {
      return static_cast<float>(evaluate(size, ctx->sizes().example()));
    };
    const Index from = y.shape[axis];
    const float scale = sizes.empty() ? scales.at(at) : usual(sizes.at(at)) / usual(from);
    require(scale * static_cast<float>(from.max()) < 0x1p24F,
            "has a tensor of more than 2^30 elements");
    Index to = sizes.empty() ? static_cast<std::int64_t>(scale * usual(from)) : sizes[at];
    if (!is_fixed({from, to})) {
      const bool aligns_corners = node.text("coordinate_transformation_mode") == "align_corners";
      require(scale == std::floor(scale) && (scale == 1 || !aligns_corners),
              "scales a size that varies by a fraction");
      to = from * static_cast<std::int64_t>(scale);
      if (!sizes.empty()) ctx->sizes().same(to, sizes[at]);
    }
    if (scale != 1) y = resize_axis(ctx, y, axis, to, scale);
  }
  ctx.give(ctx->map(ctx[0].dtype, y.shape, [&](const Indices& at) { return ctx->at(y, at); }));
}

constexpr Lowering kSpatialLowerings[] = {
    {"Conv ms.FusedConv", lower_convolution},
    {"ConvTranspose", lower_transposed_convolution},
    {"AveragePool MaxPool", lower_pool},
    {"Resize Upsample", lower_resize},
};

}  // namespace

Lowerings spatial_lowerings() { return kSpatialLowerings; }

}  // namespace ortlane::compiler
