// Operators that give the same elements another shape.

#include <algorithm>

#include "rows/rules/folding.h"
#include "rows/rules/rules.h"

namespace ortlane::rows {
namespace {

constexpr const char* kScatters = "does not keep the rows along one axis";

/// Input 0's elements, in their order.
Fact& give_same_elements(Step& step, Sizes shape) {
  Fact& output = step.give(std::move(shape));
  const auto elements = step.elements(0);
  if (elements && listed_count(*output.shape) == elements->size()) output.elements = elements;
  output.real = step.fact(0).real;
  return output;
}

/// The `outer` of `axis`, if the rows lie wholly there. In memory, the batch size stands between
/// `before` and `after`, and it is `rows` in `shape`.
std::optional<Size> runs_on(const Sizes& shape, std::size_t axis, const Size& rows,
                            const Size& before, const Size& after) {
  const auto rest = shape[axis].over(rows);
  if (!rest) return std::nullopt;
  // The totals agree in any run that succeeds, so either side settles it.
  auto outer = before.over(product(part(shape, 0, axis)));
  if (outer && rest->over(*outer)) return outer;
  const auto inner = after.over(product(part(shape, axis + 1)));
  return inner ? rest->over(*inner) : std::nullopt;
}

/// With a fixed batch size, `shape` has that constant in it.
void give_reshaped(Step& step, Sizes shape) {
  const Sizes& from = step.shape(0);
  const Fact& input = step.fact(0);
  const auto row_axis = input.row_axis();
  if (!row_axis) {
    if (std::ranges::any_of(shape, &Size::has_batch)) throw Refusal("shares one value out to rows");
    give_same_elements(step, std::move(shape));
    return;
  }
  const auto inner = from[*row_axis].over(input.outer * Size::batch());
  const Size before = product(part(from, 0, *row_axis)) * input.outer;
  const Size after = inner.value_or(Size::unknown()) * product(part(from, *row_axis + 1));
  const Size rows = step.fixed_rows() > 0 ? Size(step.fixed_rows()) : Size::batch();
  // A single fixed row fits on several axes, and one of its own is the likeliest meant.
  for (const bool own_axis : {true, false}) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (own_axis != (shape[axis] == rows)) continue;
      const auto outer = runs_on(shape, axis, rows, before, after);
      if (!outer) continue;
      shape[axis] = *shape[axis].over(rows) * Size::batch();
      step.give(std::move(shape)).outer = *outer;
      return;
    }
  }
  throw Refusal(kScatters);
}

Size settled(const Step& step, const Size& size) {
  return step.fixed_rows() > 0 ? size.at_batch(step.fixed_rows()) : size;
}

void reshape(Step& step) {
  const Sizes& from = step.shape(0);
  const bool zero_copies = step.integer("allowzero", 0) == 0;
  Sizes shape;
  std::optional<std::size_t> inferred;
  for (const Number& number : step.numbers(1)) {
    if (number.constant() == -1) {
      inferred = shape.size();
      shape.emplace_back(1);
    } else {
      const bool copies = zero_copies && number.constant() == 0;
      shape.push_back(settled(step, copies ? from.at(shape.size()) : as_size(number)));
    }
  }
  if (inferred) {
    const Size total = settled(step, product(from));
    const Size known = product(shape);
    const auto quotient = total.over(known);
    if (!quotient && total.batch_power() != known.batch_power()) throw Refusal(kScatters);
    shape[*inferred] = quotient.value_or(Size::unknown());
  }
  give_reshaped(step, std::move(shape));
}

void flatten(Step& step) {
  const Sizes& from = step.shape(0);
  const std::int64_t stated = step.integer("axis", 1);
  const std::size_t axis = stated == std::ssize(from) ? stated : axis_index(stated, from.size());
  give_reshaped(step, {settled(step, product(part(from, 0, axis))),
                       settled(step, product(part(from, axis)))});
}

void squeeze(Step& step) {
  const Sizes& from = step.shape(0);
  const Shape axes = step.integers("axes", 1).value_or(Shape{});
  if (axes.empty() && !constants(from)) {
    throw Refusal("drops every axis of size 1, which may be the batch's");
  }
  std::vector<bool> dropped(from.size());
  for (const auto axis : axes) dropped[axis_index(axis, from.size())] = true;
  Sizes shape;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (axes.empty() ? from[axis] != 1 : !dropped[axis]) shape.push_back(from[axis]);
  }
  give_same_elements(step, std::move(shape));
}

void unsqueeze(Step& step) {
  const Sizes& from = step.shape(0);
  const Shape axes = step.integers("axes", 1).value_or(Shape{});
  std::vector<bool> added(from.size() + axes.size());
  for (const auto axis : axes) added[axis_index(axis, added.size())] = true;
  Sizes shape;
  std::size_t next = 0;
  for (const bool is_new : added) shape.push_back(is_new ? 1 : from.at(next++));
  give_same_elements(step, std::move(shape));
}

void transpose(Step& step) {
  const Sizes& from = step.shape(0);
  Shape order = step.integers("perm").value_or(Shape{});
  if (order.empty()) {
    for (auto axis = std::ssize(from); axis-- > 0;) order.push_back(axis);
  }
  Sizes shape;
  for (const auto axis : order) shape.push_back(from.at(axis));
  Fact& output = step.give(shape);
  const auto elements = step.elements(0);
  if (!elements || !listed_count(shape)) return;
  const auto plain = plain_view(from);
  std::vector<Offsets> view;
  for (const auto axis : order) view.push_back(plain[axis]);
  output.elements = read_view(*elements, view);
  output.real = step.fact(0).real;
}

constexpr RuleEntry kReshapingRules[] = {
    {"Reshape", reshape},     {"Flatten", flatten},     {"Squeeze", squeeze},
    {"Unsqueeze", unsqueeze}, {"Transpose", transpose},
};

}  // namespace

RuleTable reshaping_rules() { return kReshapingRules; }

}  // namespace ortlane::rows
