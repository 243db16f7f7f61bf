// Operators that give the same elements another shape, or make values from attributes and shapes.

#include <algorithm>

#include "ir/rules/rules.h"

namespace ortlane::ir {
namespace {

constexpr const char* kScatters = "does not keep the rows along one axis";

/// Input 0's elements, in their order.
ValueInfo& set_same_elements(InferenceContext& ctx, SymShape shape) {
  ValueInfo& output = ctx.set_output(std::move(shape));
  const auto elements = ctx.elements(0);
  if (elements && listed_count(*output.shape) == elements->size()) output.elements = elements;
  return output;
}

/// The `outer` of `axis`, if the rows lie wholly there. In memory, the batch size stands between
/// `before` and `after`, and it is `rows` in `shape`.
std::optional<SymDim> runs_on(const SymShape& shape, std::size_t axis, const SymDim& rows,
                              const SymDim& before, const SymDim& after) {
  const auto rest = shape[axis].over(rows);
  if (!rest) return std::nullopt;
  // The totals agree in any run that succeeds, so either side settles it.
  auto outer = before.over(product(part(shape, 0, axis)));
  if (outer && rest->over(*outer)) return outer;
  const auto inner = after.over(product(part(shape, axis + 1)));
  return inner ? rest->over(*inner) : std::nullopt;
}

/// With a fixed batch size, `shape` has that constant in it.
void set_reshaped(InferenceContext& ctx, SymShape shape) {
  const SymShape& from = ctx.shape(0);
  const ValueInfo& input = ctx.info(0);
  const auto row_axis = input.row_axis();
  if (!row_axis) {
    if (std::ranges::any_of(shape, &SymDim::has_batch))
      throw CannotInfer("shares one value out to rows");
    set_same_elements(ctx, std::move(shape));
    return;
  }
  const auto inner = from[*row_axis].over(input.batch.outer * SymDim::batch());
  const SymDim before = product(part(from, 0, *row_axis)) * input.batch.outer;
  const SymDim after = inner.value_or(SymDim::unknown()) * product(part(from, *row_axis + 1));
  const SymDim rows = ctx.fixed_rows() > 0 ? SymDim(ctx.fixed_rows()) : SymDim::batch();
  // A single fixed row fits on several axes, and one of its own is the likeliest meant.
  for (const bool own_axis : {true, false}) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (own_axis != (shape[axis] == rows)) continue;
      const auto outer = runs_on(shape, axis, rows, before, after);
      if (!outer) continue;
      shape[axis] = *shape[axis].over(rows) * SymDim::batch();
      ctx.set_output(std::move(shape)).batch.outer = *outer;
      return;
    }
  }
  throw CannotInfer(kScatters);
}

SymDim settled(const InferenceContext& ctx, const SymDim& size) {
  return ctx.fixed_rows() > 0 ? size.at_batch(ctx.fixed_rows()) : size;
}

void reshape(InferenceContext& ctx) {
  if (!ctx.info(0).shape && !ctx.info(0).involves_batch()) ctx.assume_rank(ctx.scalars(1).size());
  const SymShape& from = ctx.shape(0);
  const bool zero_copies = ctx.integer("allowzero", 0) == 0;
  SymShape shape;
  std::optional<std::size_t> inferred;
  for (const SymScalar& number : ctx.scalars(1)) {
    if (number.constant() == -1) {
      inferred = shape.size();
      shape.emplace_back(1);
    } else {
      const bool copies = zero_copies && number.constant() == 0;
      shape.push_back(settled(ctx, copies ? from.at(shape.size()) : as_size(number)));
    }
  }
  if (inferred) {
    const SymDim total = settled(ctx, product(from));
    const SymDim known = product(shape);
    const auto quotient = total.over(known);
    if (!quotient && total.batch_power() != known.batch_power()) throw CannotInfer(kScatters);
    shape[*inferred] = quotient.value_or(SymDim::unknown());
  }
  set_reshaped(ctx, std::move(shape));
}

void flatten(InferenceContext& ctx) {
  const SymShape& from = ctx.shape(0);
  const std::int64_t stated = ctx.integer("axis", 1);
  const std::size_t axis = stated == std::ssize(from) ? stated : axis_index(stated, from.size());
  set_reshaped(
      ctx, {settled(ctx, product(part(from, 0, axis))), settled(ctx, product(part(from, axis)))});
}

void squeeze(InferenceContext& ctx) {
  const SymShape& from = ctx.shape(0);
  const Shape axes = ctx.integers("axes", 1).value_or(Shape{});
  if (axes.empty() && !constants(from)) {
    throw CannotInfer("drops every axis of size 1, which may be the batch's");
  }
  std::vector<bool> dropped(from.size());
  for (const auto axis : axes) dropped[axis_index(axis, from.size())] = true;
  SymShape shape;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (axes.empty() ? from[axis] != 1 : !dropped[axis]) shape.push_back(from[axis]);
  }
  set_same_elements(ctx, std::move(shape));
}

void unsqueeze(InferenceContext& ctx) {
  const SymShape& from = ctx.shape(0);
  const Shape axes = ctx.integers("axes", 1).value_or(Shape{});
  std::vector<bool> added(from.size() + axes.size());
  for (const auto axis : axes) added[axis_index(axis, added.size())] = true;
  SymShape shape;
  std::size_t next = 0;
  for (const bool is_new : added) shape.push_back(is_new ? 1 : from.at(next++));
  set_same_elements(ctx, std::move(shape));
}

void transpose(InferenceContext& ctx) {
  Shape order = ctx.integers("perm").value_or(Shape{});
  if (!order.empty()) ctx.assume_rank(order.size());
  const SymShape& from = ctx.shape(0);
  if (order.empty()) {
    for (auto axis = std::ssize(from); axis-- > 0;) order.push_back(axis);
  }
  SymShape shape;
  for (const auto axis : order) shape.push_back(from.at(axis));
  ValueInfo& output = ctx.set_output(shape);
  const auto elements = ctx.elements(0);
  if (!elements || !listed_count(shape)) return;
  const auto plain = plain_view(from);
  std::vector<Offsets> view;
  for (const auto axis : order) view.push_back(plain[axis]);
  output.elements = read_view(*elements, view);
}

/// Of a Constant or a ConstantOfShape. Null for one that states none, or a list of strings.
const Constant* stated_value(const InferenceContext& ctx) {
  const Attributes& attributes = ctx.node().attributes;
  return attributes.size() == 1 && attributes[0].value ? &*attributes[0].value : nullptr;
}

DType stated_type(const InferenceContext& ctx, std::size_t /*output*/) {
  if (const Constant* value = stated_value(ctx)) return value->dtype;
  return ctx.node().attributes.empty() ? DType::float32 : DType::undefined;
}

void constant(InferenceContext& ctx) {
  if (const Constant* value = stated_value(ctx)) ctx.set_output({}) = ValueInfo::of(*value);
  if (ctx.node().attribute("value_string") != nullptr) ctx.set_output({});
}

void shape_of(InferenceContext& ctx) {
  const SymShape& shape = ctx.shared_shape(0);
  ctx.ignore_values(0);
  const auto rank = static_cast<std::int64_t>(shape.size());
  const auto bound = [&](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  SymScalars numbers;
  for (const SymDim& size :
       part(shape, bound(ctx.integer("start", 0)), bound(ctx.integer("end", rank)))) {
    numbers.push_back(SymScalar::of(size));
  }
  ctx.set_output({std::ssize(numbers)}).elements = numbers;
}

void size_of(InferenceContext& ctx) {
  ctx.set_output({}).elements = SymScalars{SymScalar::of(product(ctx.shared_shape(0)))};
  ctx.ignore_values(0);
}

/// `from`, repeated to the shape in an input.
SymShape expanded(InferenceContext& ctx, SymShape from, std::size_t input) {
  const SymScalars numbers = ctx.scalars(input);
  const std::size_t rank = std::max(from.size(), numbers.size());
  from.insert(from.begin(), rank - from.size(), 1);
  SymShape shape = from;
  for (std::size_t axis = rank - numbers.size(); axis < rank; ++axis) {
    const SymScalar& number = numbers[axis + numbers.size() - rank];
    if (ctx.is_whole(from[axis], number)) continue;
    shape[axis] = ctx.broadcast(from[axis], as_size(number));
  }
  // A fixed batch size is a mere constant here. Copies along an axis of that size can stand for
  // rows, whatever the axis was meant for. Lists are spared, since they are mostly sizes.
  if (ctx.fixed_rows() <= 1 || rank < 2 || std::ranges::any_of(shape, &SymDim::has_batch)) {
    return shape;
  }
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (from[axis] != 1 || shape[axis] != ctx.fixed_rows()) continue;
    shape[axis] = SymDim::batch();
    break;
  }
  return shape;
}

void repeat_elements(const InferenceContext& ctx, ValueInfo& output) {
  const auto elements = ctx.elements(0);
  if (!elements || !listed_count(*output.shape)) return;
  output.elements = repeat_to(*elements, ctx.shared_shape(0), *output.shape);
}

void expand(InferenceContext& ctx) {
  repeat_elements(ctx, ctx.set_output(expanded(ctx, ctx.shape(0), 1)));
}

void constant_of_shape(InferenceContext& ctx) {
  ValueInfo& output = ctx.set_output(expanded(ctx, {}, 0));
  const Constant* stated = stated_value(ctx);
  const auto value = stated ? ValueInfo::of(*stated).elements : SymScalars{SymScalar::of(0)};
  const auto count = listed_count(*output.shape);
  if (count && value) output.elements = SymScalars(*count, value->at(0));
}

void tile(InferenceContext& ctx) {
  SymShape shape = ctx.shape(0);
  const SymScalars repeats = ctx.scalars(1);
  SymDim runs;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const SymDim times = as_size(repeats.at(axis));
    if (shape[axis].has_batch()) runs = times;
    shape[axis] = shape[axis] * times;
  }
  ValueInfo& output = ctx.set_output(shape);
  output.batch.outer = output.batch.outer * runs;
  repeat_elements(ctx, output);
}

void range(InferenceContext& ctx) {
  const SymScalar start = ctx.scalars(0).at(0);
  const SymScalar limit = ctx.scalars(1).at(0);
  const SymScalar delta = ctx.scalars(2).at(0);
  if (start.counts_rows || limit.counts_rows || delta.counts_rows) ctx.flag("numbers the rows");
  const bool counts_up = start.exact && limit.exact && delta.constant() == 1;
  const auto length = counts_up ? limit.exact->minus(*start.exact) : std::nullopt;
  ValueInfo& output = ctx.set_output({length.value_or(SymDim::unknown())});
  const auto count = listed_count(*output.shape);
  if (!count) return;
  output.elements.emplace();
  while (output.elements->size() < *count) {
    output.elements->push_back(fold("Add", {start, SymScalar::of(std::ssize(*output.elements))}));
  }
}

void random_values(InferenceContext& ctx) {
  ctx.flag("draws random numbers");
  if (ctx.op().ends_with("Like") || ctx.op() == "Bernoulli") ctx.set_output(ctx.shape(0));
}

constexpr RuleEntry kReshapingRules[] = {
    {"Reshape", reshape},
    {"Flatten", flatten},
    {"Squeeze", squeeze},
    {"Unsqueeze", unsqueeze},
    {"Transpose", transpose},
    {"Constant", constant, stated_type},
    {"Shape", shape_of, always<DType::int64>},
    {"Size", size_of, always<DType::int64>},
    {"Expand", expand},
    {"ConstantOfShape", constant_of_shape, stated_type},
    {"Tile", tile},
    {"Range", range},
    {"Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike",
     random_values, always<DType::undefined>},
};

}  // namespace

RuleTable reshaping_rules() { return kReshapingRules; }

}  // namespace ortlane::ir
