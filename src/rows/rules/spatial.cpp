// Operators on images and signals. Their sizes matter to a later Reshape with -1.

#include <algorithm>

#include "rows/rules/folding.h"
#include "rows/rules/rules.h"

namespace ortlane::rows {
namespace {

/// An attribute with an entry for each spatial axis, or two.
std::int64_t entry(const Step& step, std::string_view name, std::size_t index,
                   std::int64_t otherwise) {
  const auto values = step.integers(name);
  return values && !values->empty() ? values->at(index) : otherwise;
}

Size window_count(const Step& step, const Size& size, const Size& kernel, std::size_t axis,
                  std::size_t axes) {
  const std::int64_t stride = entry(step, "strides", axis, 1);
  const std::int64_t dilation = entry(step, "dilations", axis, 1);
  const std::int64_t before = entry(step, "pads", axis, 0);
  const std::int64_t after = entry(step, "pads", axis + axes, 0);
  const std::int64_t taps = kernel.constant().value_or(-1);
  const std::int64_t length = size.constant().value_or(0);
  const auto is_sane = [](std::int64_t value) { return value >= 0 && value < INT32_MAX; };
  if (stride == 0 ||
      !std::ranges::all_of(Shape{stride, dilation, before, after, taps, length}, is_sane)) {
    return Size::unknown();
  }
  const bool same = step.text("auto_pad", "").starts_with("SAME");
  if (same && dilation != 1) return Size::unknown();
  const std::int64_t growth = same ? 0 : before + after - (taps - 1) * dilation;
  if (stride == 1 && growth == 0) return size;
  const std::int64_t slack = length + growth - 1;
  if (!size.constant() || slack < 0) return Size::unknown();
  // Rounding up adds a window, unless that would start in the padding.
  const std::int64_t whole = slack / stride + 1;
  const bool rounds_up = !same && step.integer("ceil_mode", 0) != 0 && slack % stride != 0;
  if (!rounds_up) return whole;
  return whole * stride < length + before ? whole + 1 : Size::unknown();
}

Sizes windowed(Step& step, const Size& channels, const Sizes& kernel) {
  Sizes shape = samples(step, 0);
  shape.at(1) = channels;
  for (std::size_t axis = 2; axis < shape.size(); ++axis) {
    shape[axis] = window_count(step, shape[axis], kernel.at(axis - 2), axis - 2, shape.size() - 2);
  }
  return shape;
}

Sizes convolved(Step& step, std::size_t weights) {
  const Sizes& filters = step.shared_shape(weights);
  return windowed(step, filters.at(0), part(filters, 2));
}

void fused_conv(Step& step) {
  const Sizes shape = convolved(step, 1);
  step.give(step.has(3) ? step.broadcast(shape, step.shape(3)) : shape);
}

/// MaxPool's indices count through the whole batch, so they are not given.
void pool(Step& step) {
  const Shape kernel = step.integers("kernel_shape").value_or(Shape{});
  step.give(windowed(step, step.shape(0).at(1), {kernel.begin(), kernel.end()}));
}

void global_pool(Step& step) {
  Sizes shape = samples(step, 0);
  const std::size_t channels = step.integer("channels_last", 0) != 0 ? shape.size() - 1 : 1;
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    if (axis != channels) shape[axis] = 1;
  }
  step.give(shape);
}

void give_samples(Step& step, const Size& count, std::size_t rank) {
  Sizes shape{count};
  while (shape.size() < rank) shape.push_back(Size::unknown());
  step.give(shape);
}

void same_rank(Step& step) { give_samples(step, samples(step, 0).at(0), step.shape(0).size()); }

void grid_sample(Step& step) {
  const Sizes& image = samples(step, 0);
  const Sizes& grid = samples(step, 1);
  step.give(
      joined({step.match(image.at(0), grid.at(0)), image.at(1)}, part(grid, 1, grid.size() - 1)));
}

void resize(Step& step) {
  Sizes shape = step.shape(0);
  const bool by_size = step.has(3) && !step.numbers(3).empty();
  const onnx::Attribute* scales = step.attribute("scales");
  const Numbers targets = scales != nullptr && scales->value
                              ? Fact::of(*scales->value).elements.value_or(Numbers{})
                              : step.numbers(by_size             ? 3
                                             : step.opset() < 11 ? 1
                                                                 : 2);
  const auto axes = step.integers("axes");
  const bool as_stated = step.text("keep_aspect_ratio_policy", "stretch") == "stretch" &&
                         step.text("coordinate_transformation_mode", "") != "tf_crop_and_resize";
  for (std::size_t index = 0; index < (axes ? axes->size() : shape.size()); ++index) {
    Size& size = shape[axes ? axis_index((*axes)[index], shape.size()) : index];
    const Number& target = targets.at(index);
    if (as_stated && (by_size ? step.is_whole(size, target) : target.constant() == 1)) continue;
    step.across(size);
    if (target.counts_rows) step.flag("resizes by the batch size");
    const Size stated = as_stated ? as_size(target) : Size::unknown();
    size = by_size || !target.is_size() || !as_stated ? stated : size * stated;
  }
  step.give(shape);
}

constexpr RuleEntry kSpatialRules[] = {
    {"Conv ConvInteger", [](Step& step) { step.give(convolved(step, 1)); }},
    {"QLinearConv", [](Step& step) { step.give(convolved(step, 3)); }},
    {"ms.FusedConv", fused_conv},
    {"AveragePool LpPool MaxPool", pool},
    {"GlobalAveragePool GlobalLpPool GlobalMaxPool ms.QLinearGlobalAveragePool", global_pool},
    {"ConvTranspose DepthToSpace SpaceToDepth ms.BiasSplitGelu ms.NhwcConv ms.QLinearAveragePool",
     same_rank},
    {"STFT", [](Step& step) { give_samples(step, samples(step, 0).at(0), 4); }},
    {"GridSample ms.GridSample", grid_sample},
    {"Resize Upsample", resize},
};

}  // namespace

RuleTable spatial_rules() { return kSpatialRules; }

}  // namespace ortlane::rows
