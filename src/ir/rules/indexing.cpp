// Operators that pick, cut and join.

#include <algorithm>
#include <numeric>

#include "ir/rules/rules.h"

namespace ortlane::ir {
namespace {

void set_elements(const InferenceContext& ctx, ValueInfo& output,
                  const std::vector<Offsets>& view) {
  if (!listed_count(*output.shape)) return;
  output.elements = read_view(ctx.elements(0).value(), view);
}

void gather(InferenceContext& ctx) {
  const SymShape& data = ctx.shape(0);
  const std::size_t axis = axis_index(ctx.integer("axis", 0), data.size());
  ctx.across(data[axis]);
  ValueInfo& output =
      ctx.set_output(joined(joined(part(data, 0, axis), ctx.shape(1)), part(data, axis + 1)));
  const auto indices = ctx.elements(1);
  if (!indices || !ctx.elements(0)) return;
  auto view = plain_view(data);
  Offsets picked;
  for (const SymScalar& index : *indices) {
    if (!index.constant()) return;
    picked.push_back(view[axis][axis_index(*index.constant(), view[axis].size())]);
  }
  view[axis] = std::move(picked);
  set_elements(ctx, output, view);
}

/// Checks that `indices` address each row of `data` from that row. They may cover only a corner of
/// it, so sizes that merely might be equal will not do.
void index_within_rows(InferenceContext& ctx, const SymShape& data, const SymShape& indices,
                       std::size_t axis) {
  ctx.across(data[axis]);
  for (std::size_t other = 0; other < data.size(); ++other) {
    if (other == axis || data[other] == indices.at(other)) continue;
    ctx.across(data[other]);
    ctx.across(indices[other]);
  }
}

void gather_elements(InferenceContext& ctx) {
  const SymShape& data = ctx.shape(0);
  index_within_rows(ctx, data, ctx.shape(1), axis_index(ctx.integer("axis", 0), data.size()));
  ctx.set_output(ctx.shape(1));
}

void scatter_elements(InferenceContext& ctx) {
  const SymShape& data = ctx.shape(0);
  const std::size_t axis = axis_index(ctx.integer("axis", 0), data.size());
  for (const std::size_t input : {1, 2}) {
    index_within_rows(ctx, data, ctx.shape(input), axis);
    ctx.across(ctx.shape(input).at(axis));
  }
  ctx.set_output(data);
}

/// How many leading axes each index of GatherND or ScatterND addresses.
std::size_t index_depth(const SymShape& indices) {
  const auto depth = indices.at(indices.size() - 1).constant();
  if (!depth) throw CannotInfer("has indices of unknown depth");
  return *depth;
}

void gather_nd(InferenceContext& ctx) {
  const SymShape& data = ctx.shape(0);
  SymShape shape = ctx.shape(1);
  const std::size_t depth = index_depth(shape);
  shape.pop_back();
  const auto walked = static_cast<std::size_t>(ctx.integer("batch_dims", 0));
  for (std::size_t axis = 0; axis < walked; ++axis) {
    shape.at(axis) = ctx.match(shape.at(axis), data.at(axis));
  }
  ctx.across(part(data, walked, walked + depth));
  ctx.set_output(joined(shape, part(data, walked + depth)));
}

void scatter_nd(InferenceContext& ctx) {
  const SymShape& data = ctx.shape(0);
  ctx.set_output(data);
  if (!ctx.info(0).row_axis()) return;
  const SymShape& updates = ctx.shape(2);
  const std::size_t depth = index_depth(ctx.shared_shape(1));
  ctx.across(part(data, 0, depth));
  for (std::size_t from_end = 1; from_end + depth <= data.size(); ++from_end) {
    ctx.match(data[data.size() - from_end], updates.at(updates.size() - from_end));
  }
  ctx.across(part(updates, 0, ctx.shared_shape(1).size() - 1));
}

void one_hot(InferenceContext& ctx) {
  SymShape shape = ctx.shape(0);
  const auto depth = ctx.elements(1);
  const std::size_t axis = axis_index(ctx.integer("axis", -1), shape.size() + 1);
  shape.insert(shape.begin() + axis, depth ? as_size(depth->at(0)) : SymDim::unknown());
  ctx.set_output(shape);
}

/// The first index and the number of them that a slice takes from an axis of `length`.
std::pair<std::int64_t, std::int64_t> slice_span(std::int64_t length, std::int64_t start,
                                                 std::int64_t end, std::int64_t stride) {
  if (length <= 0) return {0, 0};
  stride = std::clamp(stride, -length, length);
  if (start < 0) start += length;
  if (end < 0) end += length;
  const bool forward = stride > 0;
  start = std::clamp<std::int64_t>(start, 0, forward ? length : length - 1);
  end = std::clamp<std::int64_t>(end, forward ? 0 : -1, forward ? length : length - 1);
  const std::int64_t distance = forward ? end - start : start - end;
  return {start, distance <= 0 ? 0 : (distance - 1) / std::abs(stride) + 1};
}

SymScalars slice_bounds(InferenceContext& ctx, std::string_view attribute, std::size_t input) {
  if (ctx.has(input)) return ctx.scalars(input);
  SymScalars numbers;
  for (const auto value : ctx.integers(attribute).value_or(Shape{})) {
    numbers.push_back(SymScalar::of(value));
  }
  return numbers;
}

Shape first_axes(std::size_t count) {
  Shape axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

void slice(InferenceContext& ctx) {
  SymShape shape = ctx.shape(0);
  const SymScalars starts = slice_bounds(ctx, "starts", 1);
  const SymScalars ends = slice_bounds(ctx, "ends", 2);
  const Shape axes = ctx.integers("axes", 3).value_or(first_axes(starts.size()));
  const Shape strides = ctx.integers("steps", 4).value_or(Shape(axes.size(), 1));
  bool listed = ctx.elements(0).has_value();
  auto view = listed ? plain_view(shape) : std::vector<Offsets>();
  for (std::size_t index = 0; index < axes.size(); ++index) {
    const std::size_t axis = axis_index(axes[index], shape.size());
    const auto start = starts.at(index).constant();
    const auto end = ends.at(index).constant();
    const std::int64_t stride = strides.at(index);
    const bool to_the_end = end >= INT32_MAX || ctx.is_whole(shape[axis], ends[index]);
    if (start == 0 && stride == 1 && to_the_end) continue;
    ctx.across(shape[axis]);
    if (starts[index].counts_rows || ends[index].counts_rows) ctx.flag("cuts by the batch size");
    const auto length = shape[axis].constant();
    // ONNX Runtime reads a huge end of a backward slice in a way of its own.
    if (!length || !start || !end || stride == 0 || (stride < 0 && to_the_end)) {
      shape[axis] = SymDim::unknown();
      listed = false;
      continue;
    }
    const auto [first, count] = slice_span(*length, *start, *end, stride);
    shape[axis] = count;
    if (!listed) continue;
    Offsets picked;
    for (std::int64_t taken = 0; taken < count; ++taken) {
      picked.push_back(view[axis].at(first + taken * stride));
    }
    view[axis] = std::move(picked);
  }
  ValueInfo& output = ctx.set_output(shape);
  if (listed) set_elements(ctx, output, view);
}

/// The sizes of the parts that `Split` cuts `whole` into.
SymShape split_sizes(const InferenceContext& ctx, const SymDim& whole) {
  const auto count = static_cast<std::int64_t>(ctx.output_count());
  const Attribute* attribute = ctx.node().attribute("split");
  std::optional<SymScalars> stated = ctx.has(1) ? ctx.elements(1) : std::nullopt;
  if (attribute != nullptr && attribute->value) stated = ValueInfo::of(*attribute->value).elements;
  const bool even = attribute == nullptr && !ctx.has(1) && whole.over(count);
  SymShape sizes;
  for (std::int64_t index = 0; index < count; ++index) {
    sizes.push_back(even ? *whole.over(count) : as_size(stated ? stated->at(index) : SymScalar{}));
  }
  return sizes;
}

void split(InferenceContext& ctx) {
  SymShape shape = ctx.shape(0);
  const std::size_t axis = axis_index(ctx.integer("axis", 0), shape.size());
  ctx.across(shape[axis]);
  const SymShape sizes = split_sizes(ctx, shape[axis]);
  const bool listed = ctx.elements(0) && constants(sizes);
  const auto whole = listed ? plain_view(shape) : std::vector<Offsets>();
  std::size_t next = 0;
  for (std::size_t index = 0; index < sizes.size(); ++index) {
    shape[axis] = sizes[index];
    ValueInfo& output = ctx.set_output(shape, index);
    if (!listed) continue;
    auto view = whole;
    view[axis].clear();
    while (std::ssize(view[axis]) < sizes[index].constant()) {
      view[axis].push_back(whole[axis].at(next++));
    }
    set_elements(ctx, output, view);
  }
}

void concat_elements(const InferenceContext& ctx, std::size_t axis, ValueInfo& output) {
  if (!listed_count(*output.shape)) return;
  const std::size_t blocks = listed_count(part(*output.shape, 0, axis)).value_or(0);
  SymScalars all;
  for (std::size_t block = 0; block < blocks; ++block) {
    for (std::size_t input = 0; input < ctx.input_count(); ++input) {
      const auto elements = ctx.elements(input);
      if (!elements) return;
      const std::size_t length = elements->size() / blocks;
      all.insert(all.end(), elements->begin() + block * length,
                 elements->begin() + (block + 1) * length);
    }
  }
  if (listed_count(*output.shape) == all.size()) output.elements = std::move(all);
}

bool is_never_empty(const SymShape& shape) {
  return std::ranges::all_of(
      shape, [](const SymDim& size) { return size.constant() > 0 || size == SymDim::batch(); });
}

/// ONNX Runtime ignores an empty input, whose other axes need not match the rest.
void concat(InferenceContext& ctx) {
  SymShape shape = ctx.shape(0);
  const std::size_t axis = axis_index(ctx.integer("axis", 1), shape.size());
  const SymShape* filled = is_never_empty(shape) ? &ctx.shape(0) : nullptr;
  std::vector<bool> may_differ(shape.size());
  for (std::size_t input = 1; input < ctx.input_count(); ++input) {
    const SymShape& next = ctx.shape(input);
    if (next.size() != shape.size()) throw CannotInfer("joins values of different ranks");
    if (is_never_empty(next)) filled = &next;
    for (std::size_t other = 0; other < shape.size(); ++other) {
      if (other == axis || shape[other] == next[other]) continue;
      shape[other] = ctx.match(shape[other], next[other]);
      may_differ[other] = !shape[other].has_batch();
    }
    if (shape[axis].has_batch() || next[axis].has_batch()) {
      throw CannotInfer("joins values along the batch axis");
    }
    shape[axis] = as_size(fold("Add", {SymScalar::of(shape[axis]), SymScalar::of(next[axis])}));
  }
  for (std::size_t other = 0; other < shape.size(); ++other) {
    if (!may_differ[other]) continue;
    shape[other] = filled != nullptr ? (*filled)[other] : SymDim::unknown();
    shape[axis] = SymDim::unknown();
  }
  concat_elements(ctx, axis, ctx.set_output(shape));
}

void pad(InferenceContext& ctx) {
  SymShape shape = ctx.shape(0);
  const SymScalars pads = slice_bounds(ctx, "pads", 1);
  const Shape axes = ctx.integers("axes", 3).value_or(first_axes(shape.size()));
  for (std::size_t index = 0; index < axes.size(); ++index) {
    SymDim& size = shape[axis_index(axes[index], shape.size())];
    const SymScalar& before = pads.at(index);
    const SymScalar& after = pads.at(index + axes.size());
    if (before.constant() == 0 && after.constant() == 0) continue;
    ctx.across(size);
    size = as_size(fold("Add", {fold("Add", {SymScalar::of(size), before}), after}));
    if (before.counts_rows || after.counts_rows) ctx.flag("pads by the batch size");
  }
  ctx.set_output(shape);
}

constexpr RuleEntry kIndexingRules[] = {
    {"Gather", gather},
    {"GatherElements", gather_elements},
    {"GatherND", gather_nd},
    {"Scatter ScatterElements", scatter_elements},
    {"ScatterND", scatter_nd},
    {"OneHot", one_hot, like<2>},
    {"Slice", slice},
    {"Split", split},
    {"Concat", concat, like<0, 1>},
    {"Pad", pad},
};

}  // namespace

RuleTable indexing_rules() { return kIndexingRules; }

}  // namespace ortlane::ir
