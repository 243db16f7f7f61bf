// Operators on images and signals.

#include <algorithm>

#include "ir/rules/rules.h"

namespace ortlane::ir {
namespace {

/// An attribute with an entry for each spatial axis, or two.
std::int64_t entry(const InferenceContext& ctx, std::string_view name, std::size_t index,
                   std::int64_t otherwise) {
  const auto values = ctx.integers(name);
  return values && !values->empty() ? values->at(index) : otherwise;
}

SymDim window_count(const InferenceContext& ctx, const SymDim& size, const SymDim& kernel,
                    std::size_t axis, std::size_t axes) {
  const std::int64_t stride = entry(ctx, "strides", axis, 1);
  const std::int64_t dilation = entry(ctx, "dilations", axis, 1);
  const std::int64_t before = entry(ctx, "pads", axis, 0);
  const std::int64_t after = entry(ctx, "pads", axis + axes, 0);
  const std::int64_t kernel_size = kernel.constant().value_or(-1);
  const std::int64_t length = size.constant().value_or(0);
  const auto is_sane = [](std::int64_t value) { return value >= 0 && value < INT32_MAX; };
  if (stride == 0 ||
      !std::ranges::all_of(Shape{stride, dilation, before, after, kernel_size, length}, is_sane)) {
    return SymDim::unknown();
  }
  const bool same = ctx.node().text("auto_pad", "").starts_with("SAME");
  if (same && dilation != 1) return SymDim::unknown();
  const std::int64_t growth = same ? 0 : before + after - (kernel_size - 1) * dilation;
  if (stride == 1 && growth == 0) return size;
  const std::int64_t slack = length + growth - 1;
  if (!size.constant() || slack < 0) return SymDim::unknown();
  // Rounding up adds a window, unless that would start in the padding.
  const std::int64_t whole = slack / stride + 1;
  const bool rounds_up = !same && ctx.integer("ceil_mode", 0) != 0 && slack % stride != 0;
  if (!rounds_up) return whole;
  return whole * stride < length + before ? whole + 1 : SymDim::unknown();
}

SymShape windowed(InferenceContext& ctx, const SymDim& channels, const SymShape& kernel) {
  SymShape shape = samples(ctx, 0);
  shape.at(1) = channels;
  for (std::size_t axis = 2; axis < shape.size(); ++axis) {
    shape[axis] = window_count(ctx, shape[axis], kernel.at(axis - 2), axis - 2, shape.size() - 2);
  }
  return shape;
}

SymShape convolved(InferenceContext& ctx, std::size_t weights) {
  const SymShape& filters = ctx.shared_shape(weights);
  ctx.assume_rank(filters.size());
  return windowed(ctx, filters.at(0), part(filters, 2));
}

template <std::size_t kWeights>
void convolution(InferenceContext& ctx) {
  ctx.set_output(convolved(ctx, kWeights));
}

void fused_conv(InferenceContext& ctx) {
  const SymShape shape = convolved(ctx, 1);
  ctx.set_output(ctx.has(3) ? ctx.broadcast(shape, ctx.shape(3)) : shape);
}

/// MaxPool's indices count through the whole batch, so they are not given.
void pool(InferenceContext& ctx) {
  const Shape kernel = ctx.integers("kernel_shape").value_or(Shape{});
  ctx.set_output(windowed(ctx, ctx.shape(0).at(1), {kernel.begin(), kernel.end()}));
}

void global_pool(InferenceContext& ctx) {
  SymShape shape = samples(ctx, 0);
  const std::size_t channels = ctx.integer("channels_last", 0) != 0 ? shape.size() - 1 : 1;
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    if (axis != channels) shape[axis] = 1;
  }
  ctx.set_output(shape);
}

void set_samples(InferenceContext& ctx, const SymDim& count, std::size_t rank) {
  SymShape shape{count};
  while (shape.size() < rank) shape.push_back(SymDim::unknown());
  ctx.set_output(shape);
}

void same_rank(InferenceContext& ctx) {
  set_samples(ctx, samples(ctx, 0).at(0), ctx.shape(0).size());
}

void grid_sample(InferenceContext& ctx) {
  const SymShape& image = samples(ctx, 0);
  const SymShape& grid = samples(ctx, 1);
  ctx.set_output(
      joined({ctx.match(image.at(0), grid.at(0)), image.at(1)}, part(grid, 1, grid.size() - 1)));
}

void resize(InferenceContext& ctx) {
  SymShape shape = ctx.shape(0);
  const bool by_size = ctx.has(3) && !ctx.scalars(3).empty();
  const Attribute* scales = ctx.node().attribute("scales");
  const SymScalars targets = scales != nullptr && scales->value
                                 ? ValueInfo::of(*scales->value).elements.value_or(SymScalars{})
                                 : ctx.scalars(by_size            ? 3
                                               : ctx.opset() < 11 ? 1
                                                                  : 2);
  const auto axes = ctx.integers("axes");
  const bool as_stated =
      ctx.node().text("keep_aspect_ratio_policy", "stretch") == "stretch" &&
      ctx.node().text("coordinate_transformation_mode", "") != "tf_crop_and_resize";
  for (std::size_t index = 0; index < (axes ? axes->size() : shape.size()); ++index) {
    SymDim& size = shape[axes ? axis_index((*axes)[index], shape.size()) : index];
    const SymScalar& target = targets.at(index);
    if (as_stated && (by_size ? ctx.is_whole(size, target) : target.constant() == 1)) continue;
    ctx.across(size);
    if (target.counts_rows) ctx.flag("resizes by the batch size");
    const SymDim stated = as_stated ? as_size(target) : SymDim::unknown();
    size = by_size || !target.is_size() || !as_stated ? stated : size * stated;
  }
  ctx.set_output(shape);
}

constexpr RuleEntry kSpatialRules[] = {
    {"Conv", convolution<1>, like<0, 1>},
    {"ConvInteger", convolution<1>, always<DType::int32>},
    {"QLinearConv", convolution<3>, like<7>},
    {"ms.FusedConv", fused_conv},
    {"AveragePool LpPool MaxPool", pool, first_output<like<0>, DType::int64>},
    {"GlobalAveragePool GlobalLpPool GlobalMaxPool ms.QLinearGlobalAveragePool", global_pool},
    {"ConvTranspose DepthToSpace SpaceToDepth ms.BiasSplitGelu ms.NhwcConv ms.QLinearAveragePool",
     same_rank},
    {"STFT", [](InferenceContext& ctx) { set_samples(ctx, samples(ctx, 0).at(0), 4); }},
    {"GridSample ms.GridSample", grid_sample},
    {"Resize Upsample", resize},
    {"nhwc.AveragePool nhwc.BatchNormalization nhwc.Conv nhwc.ConvTranspose nhwc.GlobalAveragePool "
     "nhwc.MaxPool",
     nullptr, first_output<like<0>>},
};

}  // namespace

RuleTable spatial_rules() { return kSpatialRules; }

}  // namespace ortlane::ir
