// Operators that move, pick or number elements.

#include <algorithm>
#include <numeric>

#include "core/text.h"
#include "rows/padding/padded_step.h"

namespace ortlane::rows::padding {
namespace {

/// Each output has elements of input 0, or of any input of a Concat.
void move_in_order(const PaddedStep& step) {
  if (step.node.is_flagged()) return;
  if (padded_axes(step.shape(0)).size() != padded_axes(step.output_shape()).size()) {
    throw Refusal("drops or repeats a padded axis");
  }
  const std::size_t sources = step.node.op() == "Concat" ? step.node.input_count() : 1;
  const auto bounds_at = [&](const Place& place) {
    Bounds bounds = step.in_order(0, place);
    for (std::size_t input = 1; input < sources; ++input) {
      bounds = either(bounds, step.in_order(input, place));
    }
    return bounds;
  };
  const std::size_t outputs = step.node.op() == "Split" ? step.outputs.size() : 1;
  for (std::size_t output = 0; output < outputs; ++output) {
    step.give(step.dtype(0), bounds_at, output);
  }
}

/// The rule of rows follows only the first padded axis.
void reshape_in_order(const PaddedStep& step) {
  move_in_order(step);
  const Sizes& from = step.shape(0);
  const Sizes& to = step.output_shape();
  const auto before = padded_axes(from);
  const auto after = padded_axes(to);
  for (std::size_t index = 0; before.size() > 1 && index < before.size(); ++index) {
    if (product(part(from, before[index])) != product(part(to, after.at(index)))) {
      throw Refusal("mixes a padded axis with another");
    }
  }
}

void repeat(const PaddedStep& step) {
  step.give(step.dtype(0), [&](const Place& place) { return step.at(0, place); });
}

void permute(const PaddedStep& step) {
  const Shape order = step.node.integers("perm").value_or(Shape{});
  step.give(step.dtype(0), [&](const Place& place) {
    Place from(place.rbegin(), place.rend());
    for (std::size_t axis = 0; axis < order.size(); ++axis) from.at(order[axis]) = place.at(axis);
    return step.at(0, from);
  });
}

[[noreturn]] void refuse_short_table(const PaddedStep& step, std::int64_t entries) {
  throw Refusal(format("has a table of {} positions, which is too short for the padded size {}",
                       entries, step.pass.largest_size()));
}

/// Refuses padded indices that are sure to leave a table.
void check_indices(const PaddedStep& step, std::int64_t entries) {
  if (padded_axes(step.shape(1)).empty()) return;
  const Bounds index = step.at(1, Place(step.shape(1).size(), Region::padded));
  const auto count = static_cast<double>(entries);
  if (index.past_length && index.greatest() >= count) refuse_short_table(step, entries);
  if (index.least() >= count || index.greatest() < -count) {
    throw Refusal(format("looks up the padding outside its table of {} entries", entries));
  }
}

void look_up(const PaddedStep& step) {
  const Sizes& data = step.shape(0);
  const std::size_t axis = axis_index(step.node.integer("axis", 0), data.size());
  if (const auto entries = data[axis].constant()) check_indices(step, *entries);
  if (data[axis].has_batch()) {
    if (!step.node.only_crosses() || !step.everywhere(1).is(0)) {
      throw Refusal("picks a position other than the first, which may be a padded one");
    }
    step.accept();
  }
  step.give(step.dtype(0), [&](const Place& place) {
    Place from(place.begin(), place.begin() + axis);
    from.push_back(Region::first);
    from.insert(from.end(), place.end() - (data.size() - axis - 1), place.end());
    return step.at(0, from);
  });
}

/// It may take all of a padded axis, its first position, or an entry of a table for each position.
void cut(const PaddedStep& step) {
  if (!step.node.is_flagged()) return move_in_order(step);
  if (!step.node.has(2) || step.node.fact(0).counts_rows()) return;
  const Sizes& from = step.shape(0);
  const Numbers starts = step.node.numbers(1);
  const Numbers ends = step.node.numbers(2);
  Shape axes(starts.size());
  std::iota(axes.begin(), axes.end(), 0);
  axes = step.node.integers("axes", 3).value_or(axes);
  const Shape strides = step.node.integers("steps", 4).value_or(Shape(axes.size(), 1));
  const Size length = Size::batch();
  Sizes& shape = step.output_shape();
  int table_axes = 0;
  for (std::size_t index = 0; index < axes.size(); ++index) {
    const std::size_t axis = axis_index(axes[index], from.size());
    const Number& start = starts.at(index);
    const Number& end = ends.at(index);
    if (!from[axis].has_batch() && !start.counts_rows && !end.counts_rows) continue;
    const bool is_padded = from[axis] == length;
    const bool is_prefix =
        strides.at(index) == 1 && (start.exact == 0 || (is_padded && start.exact == length * -1));
    const auto entries = from[axis].constant();
    if (is_prefix && is_padded && (end.exact == length || end.constant() >= INT32_MAX)) {
      shape[axis] = length;
    } else if (is_prefix && is_padded && end.exact == 1) {
      shape[axis] = 1;
    } else if (is_prefix && entries && end.exact == length) {
      if (*entries < step.pass.largest_size()) refuse_short_table(step, *entries);
      shape[axis] = length;
      ++table_axes;
    } else {
      throw Refusal("takes a part that depends on the padded length");
    }
  }
  step.accept();
  step.give(step.dtype(0), [&](Place place) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) place[axis] = Region::first;
    }
    const Bounds bounds = step.at(0, place);
    // A stored table of pairs of positions may be a mask, and not the weights that it looks like.
    return table_axes > 1 && bounds.spread > 0 ? Bounds::anything() : bounds;
  });
}

void count_up(const PaddedStep& step) {
  if (step.output_shape() != Sizes{Size::batch()}) return;
  step.accept();
  step.give(step.dtype(0), [&](const Place& place) { return step.position(place.at(0)); });
}

void triangle(const PaddedStep& step) {
  if (!step.node.only_crosses()) return;
  step.accept();
  const Sizes& shape = step.shape(0);
  const std::size_t row = axis_index(-2, shape.size());
  const bool is_square = shape[row].has_batch() && shape[row + 1].has_batch();
  const Bounds diagonal = step.node.has(1) ? step.everywhere(1) : Bounds::of(0);
  const bool upper = step.node.integer("upper", 1) != 0;
  step.give(step.dtype(0), [&](const Place& place) {
    const Bounds offset = is_square
                              ? subtract(step.position(place[row + 1]), step.position(place[row]))
                              : Bounds::anything();
    const Bounds kept = upper ? less_or_equal(diagonal, offset) : less_or_equal(offset, diagonal);
    return select(kept, step.at(0, place), Bounds::of(0));
  });
}

constexpr PaddingRuleEntry kMovingRules[] = {
    {"Concat Dropout Identity Split Squeeze Unsqueeze", move_in_order},
    {"Flatten Reshape", reshape_in_order},
    {"Expand Tile", repeat},
    {"Transpose", permute},
    {"Gather", look_up},
    {"Slice", cut},
    {"Range", count_up},
    {"Trilu ms.Trilu", triangle},
};

}  // namespace

std::span<const PaddingRuleEntry> moving_rules() { return kMovingRules; }

}  // namespace ortlane::rows::padding
