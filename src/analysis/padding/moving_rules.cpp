// Operators that move, pick or number elements.

#include <numeric>

#include "analysis/padding/padding_checker.h"
#include "core/text.h"

namespace ortlane::analysis::padding {
namespace {

/// Each output has elements of input 0, or of any input of a Concat.
void move_in_order(const PaddingContext& ctx) {
  if (ctx.is_flagged()) return;
  if (padded_axes(ctx.shape(0)).size() != padded_axes(ctx.output_shape()).size()) {
    throw CannotInfer("drops or repeats a padded axis");
  }
  const std::size_t sources = ctx.shapes.op() == "Concat" ? ctx.shapes.input_count() : 1;
  const auto bounds_at = [&](const Place& place) {
    Bounds bounds = ctx.in_order(0, place);
    for (std::size_t input = 1; input < sources; ++input) {
      bounds = either(bounds, ctx.in_order(input, place));
    }
    return bounds;
  };
  const std::size_t outputs = ctx.shapes.op() == "Split" ? ctx.outputs.size() : 1;
  for (std::size_t output = 0; output < outputs; ++output) {
    ctx.set_bounds(bounds_at, output);
  }
}

/// The rule of rows follows only the first padded axis.
void reshape_in_order(const PaddingContext& ctx) {
  move_in_order(ctx);
  const SymShape& from = ctx.shape(0);
  const SymShape& to = ctx.output_shape();
  const auto before = padded_axes(from);
  const auto after = padded_axes(to);
  for (std::size_t index = 0; before.size() > 1 && index < before.size(); ++index) {
    if (product(part(from, before[index])) != product(part(to, after.at(index)))) {
      throw CannotInfer("mixes a padded axis with another");
    }
  }
}

void repeat(const PaddingContext& ctx) {
  ctx.set_bounds([&](const Place& place) { return ctx.at(0, place); });
}

void permute(const PaddingContext& ctx) {
  const Shape order = ctx.shapes.integers("perm").value_or(Shape{});
  ctx.set_bounds([&](const Place& place) {
    Place from(place.rbegin(), place.rend());
    for (std::size_t axis = 0; axis < order.size(); ++axis) from.at(order[axis]) = place.at(axis);
    return ctx.at(0, from);
  });
}

[[noreturn]] void refuse_short_table(const PaddingContext& ctx, std::int64_t entries) {
  throw CannotInfer(format("has a table of {} positions, which is too short for the padded size {}",
                           entries, ctx.checker.largest_size()));
}

/// Refuses padded indices that are sure to leave a table.
void check_indices(const PaddingContext& ctx, std::int64_t entries) {
  if (padded_axes(ctx.shape(1)).empty()) return;
  const Bounds index = ctx.at(1, Place(ctx.shape(1).size(), Region::padded));
  const auto count = static_cast<double>(entries);
  if (index.past_length && index.greatest() >= count) refuse_short_table(ctx, entries);
  if (index.least() >= count || index.greatest() < -count) {
    throw CannotInfer(format("looks up the padding outside its table of {} entries", entries));
  }
}

void look_up(const PaddingContext& ctx) {
  const SymShape& data = ctx.shape(0);
  const std::size_t axis = axis_index(ctx.shapes.integer("axis", 0), data.size());
  if (const auto entries = data[axis].constant()) check_indices(ctx, *entries);
  if (data[axis].has_batch()) {
    if (!ctx.shapes.only_crosses() || !ctx.everywhere(1).is(0)) {
      throw CannotInfer("picks a position other than the first, which may be a padded one");
    }
    ctx.accept();
  }
  ctx.set_bounds([&](const Place& place) {
    Place from(place.begin(), place.begin() + axis);
    from.push_back(Region::first);
    from.insert(from.end(), place.end() - (data.size() - axis - 1), place.end());
    return ctx.at(0, from);
  });
}

/// It may take all of a padded axis, its first position, or an entry of a table for each position.
void cut(const PaddingContext& ctx) {
  if (!ctx.is_flagged()) return move_in_order(ctx);
  if (!ctx.shapes.has(2) || ctx.shapes.info(0).counts_rows()) return;
  const SymShape& from = ctx.shape(0);
  const SymScalars starts = ctx.shapes.scalars(1);
  const SymScalars ends = ctx.shapes.scalars(2);
  Shape axes(starts.size());
  std::iota(axes.begin(), axes.end(), 0);
  axes = ctx.shapes.integers("axes", 3).value_or(axes);
  const Shape strides = ctx.shapes.integers("steps", 4).value_or(Shape(axes.size(), 1));
  const SymDim length = SymDim::batch();
  SymShape& shape = ctx.output_shape();
  int table_axes = 0;
  for (std::size_t index = 0; index < axes.size(); ++index) {
    const std::size_t axis = axis_index(axes[index], from.size());
    const SymScalar& start = starts.at(index);
    const SymScalar& end = ends.at(index);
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
      if (*entries < ctx.checker.largest_size()) refuse_short_table(ctx, *entries);
      shape[axis] = length;
      ++table_axes;
    } else {
      throw CannotInfer("takes a part that depends on the padded length");
    }
  }
  ctx.accept();
  ctx.set_bounds([&](Place place) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) place[axis] = Region::first;
    }
    const Bounds bounds = ctx.at(0, place);
    // A stored table of pairs of positions may be a mask, and not the weights that it looks like.
    return table_axes > 1 && bounds.spread > 0 ? Bounds::anything() : bounds;
  });
}

void count_up(const PaddingContext& ctx) {
  if (ctx.output_shape() != SymShape{SymDim::batch()}) return;
  ctx.accept();
  ctx.set_bounds([&](const Place& place) { return ctx.position(place.at(0)); });
}

void triangle(const PaddingContext& ctx) {
  if (!ctx.shapes.only_crosses()) return;
  ctx.accept();
  const SymShape& shape = ctx.shape(0);
  const std::size_t row = axis_index(-2, shape.size());
  const bool is_square = shape[row].has_batch() && shape[row + 1].has_batch();
  const Bounds diagonal = ctx.shapes.has(1) ? ctx.everywhere(1) : Bounds::of(0);
  const bool upper = ctx.shapes.integer("upper", 1) != 0;
  ctx.set_bounds([&](const Place& place) {
    const Bounds offset = is_square
                              ? subtract(ctx.position(place[row + 1]), ctx.position(place[row]))
                              : Bounds::anything();
    const Bounds kept = upper ? less_or_equal(diagonal, offset) : less_or_equal(offset, diagonal);
    return select(kept, ctx.at(0, place), Bounds::of(0));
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

}  // namespace ortlane::analysis::padding
