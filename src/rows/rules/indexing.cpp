// Operators that pick, cut and join.

#include <algorithm>
#include <numeric>

#include "rows/rules/folding.h"
#include "rows/rules/rules.h"

namespace ortlane::rows {
namespace {

void give_view(const Step& step, Fact& output, const std::vector<Offsets>& view) {
  if (!listed_count(*output.shape)) return;
  output.elements = read_view(step.elements(0).value(), view);
  output.real = step.fact(0).real;
}

void gather(Step& step) {
  const Sizes& data = step.shape(0);
  const std::size_t axis = axis_index(step.integer("axis", 0), data.size());
  step.across(data[axis]);
  Fact& output =
      step.give(joined(joined(part(data, 0, axis), step.shape(1)), part(data, axis + 1)));
  const auto indices = step.elements(1);
  if (!indices || !step.elements(0)) return;
  auto view = plain_view(data);
  Offsets picked;
  for (const Number& index : *indices) {
    if (!index.constant()) return;
    picked.push_back(view[axis][axis_index(*index.constant(), view[axis].size())]);
  }
  view[axis] = std::move(picked);
  give_view(step, output, view);
}

/// Checks that `indices` address each row of `data` from that row. They may cover only a corner of
/// it, so sizes that merely might be equal will not do.
void index_within_rows(Step& step, const Sizes& data, const Sizes& indices, std::size_t axis) {
  step.across(data[axis]);
  for (std::size_t other = 0; other < data.size(); ++other) {
    if (other == axis || data[other] == indices.at(other)) continue;
    step.across(data[other]);
    step.across(indices[other]);
  }
}

void gather_elements(Step& step) {
  const Sizes& data = step.shape(0);
  index_within_rows(step, data, step.shape(1), axis_index(step.integer("axis", 0), data.size()));
  step.give(step.shape(1));
}

void scatter_elements(Step& step) {
  const Sizes& data = step.shape(0);
  const std::size_t axis = axis_index(step.integer("axis", 0), data.size());
  for (const std::size_t input : {1, 2}) {
    index_within_rows(step, data, step.shape(input), axis);
    step.across(step.shape(input).at(axis));
  }
  step.give(data);
}

/// How many leading axes each index of GatherND or ScatterND addresses.
std::size_t index_depth(const Sizes& indices) {
  const auto depth = indices.at(indices.size() - 1).constant();
  if (!depth) throw Refusal("has indices of unknown depth");
  return *depth;
}

void gather_nd(Step& step) {
  const Sizes& data = step.shape(0);
  Sizes shape = step.shape(1);
  const std::size_t depth = index_depth(shape);
  shape.pop_back();
  const auto walked = static_cast<std::size_t>(step.integer("batch_dims", 0));
  for (std::size_t axis = 0; axis < walked; ++axis) {
    shape.at(axis) = step.match(shape.at(axis), data.at(axis));
  }
  step.across(part(data, walked, walked + depth));
  step.give(joined(shape, part(data, walked + depth)));
}

void scatter_nd(Step& step) {
  const Sizes& data = step.shape(0);
  step.give(data);
  if (!step.fact(0).row_axis()) return;
  const Sizes& updates = step.shape(2);
  const std::size_t depth = index_depth(step.shared_shape(1));
  step.across(part(data, 0, depth));
  for (std::size_t from_end = 1; from_end + depth <= data.size(); ++from_end) {
    step.match(data[data.size() - from_end], updates.at(updates.size() - from_end));
  }
  step.across(part(updates, 0, step.shared_shape(1).size() - 1));
}

void one_hot(Step& step) {
  Sizes shape = step.shape(0);
  const auto depth = step.elements(1);
  const std::size_t axis = axis_index(step.integer("axis", -1), shape.size() + 1);
  shape.insert(shape.begin() + axis, depth ? as_size(depth->at(0)) : Size::unknown());
  step.give(shape);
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

Numbers slice_bounds(Step& step, std::string_view attribute, std::size_t input) {
  if (step.has(input)) return step.numbers(input);
  Numbers numbers;
  for (const auto value : step.integers(attribute).value_or(Shape{})) {
    numbers.push_back(Number::of(value));
  }
  return numbers;
}

Shape first_axes(std::size_t count) {
  Shape axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

void slice(Step& step) {
  Sizes shape = step.shape(0);
  const Numbers starts = slice_bounds(step, "starts", 1);
  const Numbers ends = slice_bounds(step, "ends", 2);
  const Shape axes = step.integers("axes", 3).value_or(first_axes(starts.size()));
  const Shape strides = step.integers("steps", 4).value_or(Shape(axes.size(), 1));
  bool listed = step.elements(0).has_value();
  auto view = listed ? plain_view(shape) : std::vector<Offsets>();
  for (std::size_t index = 0; index < axes.size(); ++index) {
    const std::size_t axis = axis_index(axes[index], shape.size());
    const auto start = starts.at(index).constant();
    const auto end = ends.at(index).constant();
    const std::int64_t stride = strides.at(index);
    const bool to_the_end = end >= INT32_MAX || step.is_whole(shape[axis], ends[index]);
    if (start == 0 && stride == 1 && to_the_end) continue;
    step.across(shape[axis]);
    if (starts[index].counts_rows || ends[index].counts_rows) step.flag("cuts by the batch size");
    const auto length = shape[axis].constant();
    // ONNX Runtime reads a huge end of a backward slice in a way of its own.
    if (!length || !start || !end || stride == 0 || (stride < 0 && to_the_end)) {
      shape[axis] = Size::unknown();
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
  Fact& output = step.give(shape);
  if (listed) give_view(step, output, view);
}

/// The sizes of the parts that `Split` cuts `whole` into.
Sizes split_sizes(const Step& step, const Size& whole) {
  const auto count = static_cast<std::int64_t>(step.output_count());
  const onnx::Attribute* attribute = step.attribute("split");
  std::optional<Numbers> stated = step.has(1) ? step.elements(1) : std::nullopt;
  if (attribute != nullptr && attribute->value) stated = Fact::of(*attribute->value).elements;
  const bool even = attribute == nullptr && !step.has(1) && whole.over(count);
  Sizes sizes;
  for (std::int64_t index = 0; index < count; ++index) {
    sizes.push_back(even ? *whole.over(count) : as_size(stated ? stated->at(index) : Number{}));
  }
  return sizes;
}

void split(Step& step) {
  Sizes shape = step.shape(0);
  const std::size_t axis = axis_index(step.integer("axis", 0), shape.size());
  step.across(shape[axis]);
  const Sizes sizes = split_sizes(step, shape[axis]);
  const bool listed = step.elements(0) && constants(sizes);
  const auto whole = listed ? plain_view(shape) : std::vector<Offsets>();
  std::size_t next = 0;
  for (std::size_t index = 0; index < sizes.size(); ++index) {
    shape[axis] = sizes[index];
    Fact& output = step.give(shape, index);
    if (!listed) continue;
    auto view = whole;
    view[axis].clear();
    while (std::ssize(view[axis]) < sizes[index].constant()) {
      view[axis].push_back(whole[axis].at(next++));
    }
    give_view(step, output, view);
  }
}

void concat_elements(const Step& step, std::size_t axis, Fact& output) {
  if (!listed_count(*output.shape)) return;
  const std::size_t blocks = listed_count(part(*output.shape, 0, axis)).value_or(0);
  Numbers all;
  for (std::size_t block = 0; block < blocks; ++block) {
    for (std::size_t input = 0; input < step.input_count(); ++input) {
      const auto elements = step.elements(input);
      if (!elements) return;
      const std::size_t length = elements->size() / blocks;
      all.insert(all.end(), elements->begin() + block * length,
                 elements->begin() + (block + 1) * length);
      output.real |= step.fact(input).real;
    }
  }
  if (listed_count(*output.shape) == all.size()) output.elements = std::move(all);
}

void concat(Step& step) {
  Sizes shape = step.shape(0);
  const std::size_t axis = axis_index(step.integer("axis", 1), shape.size());
  for (std::size_t input = 1; input < step.input_count(); ++input) {
    const Sizes& next = step.shape(input);
    for (std::size_t other = 0; other < shape.size(); ++other) {
      if (other != axis) shape[other] = step.match(shape[other], next.at(other));
    }
    if (shape[axis].has_batch() || next.at(axis).has_batch()) {
      throw Refusal("joins values along the batch axis");
    }
    shape[axis] = as_size(fold("Add", {Number::of(shape[axis]), Number::of(next[axis])}, false));
  }
  concat_elements(step, axis, step.give(shape));
}

void pad(Step& step) {
  Sizes shape = step.shape(0);
  const Numbers pads = slice_bounds(step, "pads", 1);
  const Shape axes = step.integers("axes", 3).value_or(first_axes(shape.size()));
  for (std::size_t index = 0; index < axes.size(); ++index) {
    Size& size = shape[axis_index(axes[index], shape.size())];
    const Number& before = pads.at(index);
    const Number& after = pads.at(index + axes.size());
    if (before.constant() == 0 && after.constant() == 0) continue;
    step.across(size);
    size = as_size(fold("Add", {fold("Add", {Number::of(size), before}, false), after}, false));
    if (before.counts_rows || after.counts_rows) step.flag("pads by the batch size");
  }
  step.give(shape);
}

constexpr RuleEntry kIndexingRules[] = {
    {"Gather", gather},        {"GatherElements", gather_elements},
    {"GatherND", gather_nd},   {"Scatter ScatterElements", scatter_elements},
    {"ScatterND", scatter_nd}, {"OneHot", one_hot},
    {"Slice", slice},          {"Split", split},
    {"Concat", concat},        {"Pad", pad},
};

}  // namespace

RuleTable indexing_rules() { return kIndexingRules; }

}  // namespace ortlane::rows
