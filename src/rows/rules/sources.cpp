// Operators that make values from attributes and shapes.

#include <algorithm>

#include "rows/rules/folding.h"
#include "rows/rules/rules.h"

namespace ortlane::rows {
namespace {

void constant(Step& step) {
  for (const char* name : {"value", "value_int", "value_ints", "value_float", "value_floats"}) {
    const onnx::Attribute* stated = step.attribute(name);
    if (stated != nullptr && stated->value) step.give({}) = Fact::of(*stated->value);
  }
  if (step.attribute("value_string") != nullptr) step.give({});
}

void shape_of(Step& step) {
  const Sizes& shape = step.shared_shape(0);
  step.ignore_values(0);
  const auto rank = static_cast<std::int64_t>(shape.size());
  const auto bound = [&](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  Numbers numbers;
  for (const Size& size :
       part(shape, bound(step.integer("start", 0)), bound(step.integer("end", rank)))) {
    numbers.push_back(Number::of(size));
  }
  step.give({std::ssize(numbers)}).elements = numbers;
}

void size_of(Step& step) {
  step.give({}).elements = Numbers{Number::of(product(step.shared_shape(0)))};
  step.ignore_values(0);
}

/// `from`, repeated to the shape in an input.
Sizes expanded(Step& step, Sizes from, std::size_t input) {
  const Numbers numbers = step.numbers(input);
  const std::size_t rank = std::max(from.size(), numbers.size());
  from.insert(from.begin(), rank - from.size(), 1);
  Sizes shape = from;
  for (std::size_t axis = rank - numbers.size(); axis < rank; ++axis) {
    const Number& number = numbers[axis + numbers.size() - rank];
    if (step.is_whole(from[axis], number)) continue;
    shape[axis] = step.broadcast(from[axis], as_size(number));
  }
  // A fixed batch size is a mere constant here. Copies along an axis of that size can stand for
  // rows, whatever the axis was meant for. Lists are spared, since they are mostly sizes.
  if (step.fixed_rows() <= 1 || rank < 2 || std::ranges::any_of(shape, &Size::has_batch)) {
    return shape;
  }
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (from[axis] != 1 || shape[axis] != step.fixed_rows()) continue;
    shape[axis] = Size::batch();
    break;
  }
  return shape;
}

void repeat_elements(const Step& step, Fact& output) {
  const auto elements = step.elements(0);
  if (!elements || !listed_count(*output.shape)) return;
  output.elements = repeat_to(*elements, step.shared_shape(0), *output.shape);
  output.real = step.fact(0).real;
}

void expand(Step& step) { repeat_elements(step, step.give(expanded(step, step.shape(0), 1))); }

void constant_of_shape(Step& step) {
  Fact& output = step.give(expanded(step, {}, 0));
  const onnx::Attribute* stated = step.attribute("value");
  const Fact value =
      Fact::of(stated != nullptr && stated->value ? *stated->value : onnx::Constant{{}, true, {0}});
  const auto count = listed_count(*output.shape);
  if (count && value.elements) output.elements = Numbers(*count, value.elements->at(0));
  output.real = value.real;
}

void tile(Step& step) {
  Sizes shape = step.shape(0);
  const Numbers repeats = step.numbers(1);
  Size runs;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Size times = as_size(repeats.at(axis));
    if (shape[axis].has_batch()) runs = times;
    shape[axis] = shape[axis] * times;
  }
  Fact& output = step.give(shape);
  output.outer = output.outer * runs;
  repeat_elements(step, output);
}

void range(Step& step) {
  const Number start = step.numbers(0).at(0);
  const Number limit = step.numbers(1).at(0);
  const Number delta = step.numbers(2).at(0);
  if (start.counts_rows || limit.counts_rows || delta.counts_rows) step.flag("numbers the rows");
  const bool counts_up = start.constant() == 0 && delta.constant() == 1 && limit.is_size();
  Fact& output = step.give({counts_up ? *limit.exact : Size::unknown()});
  const auto count = listed_count(*output.shape);
  if (!count) return;
  output.real = step.fact(1).real;
  output.elements.emplace();
  while (output.elements->size() < *count) {
    output.elements->push_back(Number::of(std::ssize(*output.elements)));
  }
}

void draw(Step& step) {
  step.flag("draws random numbers");
  if (step.op().ends_with("Like") || step.op() == "Bernoulli") step.give(step.shape(0));
}

constexpr RuleEntry kSourceRules[] = {
    {"Constant", constant},
    {"Shape", shape_of},
    {"Size", size_of},
    {"Expand", expand},
    {"ConstantOfShape", constant_of_shape},
    {"Tile", tile},
    {"Range", range},
    {"Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike", draw},
};

}  // namespace

RuleTable source_rules() { return kSourceRules; }

}  // namespace ortlane::rows
