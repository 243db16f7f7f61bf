#include "compiler/sizes.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace ortlane::compiler {
namespace {

std::int64_t evaluate(const Atom& atom, const Shape& values) {
  if (atom.kind == Atom::Kind::size) return values.at(atom.id);
  if (atom.kind == Atom::Kind::data) return compiler::evaluate(*atom.data, values).integer;
  if (atom.kind == Atom::Kind::digit) {
    const std::int64_t quotient = compiler::evaluate(atom.base, values) / atom.divisor;
    return atom.modulus > 0 ? quotient % atom.modulus : quotient;
  }
  std::int64_t product = 1;
  for (const auto& factor : atom.factors) product *= evaluate(*factor, values);
  return product;
}

}  // namespace

Index count_of(const Sizes& shape) {
  return std::accumulate(shape.begin(), shape.end(), Index(1), std::multiplies());
}

bool is_fixed(const Sizes& shape) {
  return std::ranges::all_of(shape, [](const Index& size) { return size.terms().empty(); });
}

std::int64_t fixed(const Index& size) {
  require(size.terms().empty(), "needs a fixed size where one varies");
  return size.offset();
}

Shape fixed(const Sizes& shape) {
  Shape sizes;
  for (const Index& size : shape) sizes.push_back(fixed(size));
  return sizes;
}

Shape capacity_of(const Sizes& shape) {
  Shape sizes;
  for (const Index& size : shape) sizes.push_back(size.max());
  return sizes;
}

bool follows_from_sizes(const Expr& value) {
  return value->op == Op::constant ||
         (value->variables == kSizesBit && loads_in({&value, 1}).empty());
}

std::int64_t evaluate(const Index& index, const Shape& values) {
  std::int64_t sum = index.offset();
  for (const auto& [atom, coefficient] : index.terms())
    sum += coefficient * evaluate(*atom, values);
  return sum;
}

Scalar evaluate(const Expr& value, const Shape& values) {
  if (value->op == Op::constant) return value->constant;
  if (!value->indices.empty()) {
    const std::int64_t whole = evaluate(value->indices.front(), values);
    if (value->op == Op::index) return {0, whole};
    return {0, whole >= 0 && whole < value->constant.integer ? 1 : 0};
  }
  std::array<Scalar, 3> operands;
  for (std::size_t at = 0; at < value->operands.size(); ++at)
    operands.at(at) = evaluate(value->operands[at], values);
  return apply(value->op, value->operands.front()->dtype, value->dtype, operands);
}

Shape evaluate(const Sizes& shape, const Shape& values) {
  Shape sizes;
  sizes.reserve(shape.size());
  for (const Index& size : shape) sizes.push_back(evaluate(size, values));
  return sizes;
}

Index RuntimeSizes::operator[](std::size_t id) const {
  return Index::size(static_cast<int>(id), bounds_.at(id).least, bounds_[id].capacity);
}

Shape RuntimeSizes::example() const {
  Shape values;
  for (const Bounds& each : bounds_) values.push_back(each.example);
  return values;
}

std::optional<Shape> RuntimeSizes::complete(Shape given) const {
  for (const Expr& formula : formulas_) given.push_back(evaluate(formula, given).integer);
  for (std::size_t id = 0; id < bounds_.size(); ++id) {
    if (given.at(id) < bounds_[id].least || given[id] > bounds_[id].capacity) return std::nullopt;
  }
  const auto holds = [&](const Expr& condition) { return evaluate(condition, given).integer != 0; };
  return std::ranges::all_of(conditions_, holds) ? std::optional(std::move(given)) : std::nullopt;
}

bool RuntimeSizes::decide(const Expr& condition) {
  if (condition->op == Op::constant) return !is_constant(condition, 0);
  const bool holds = evaluate(condition, example()).integer != 0;
  const Expr kept = holds ? condition : compute(Op::logical_not, {condition});
  if (std::ranges::count(conditions_, kept) == 0) conditions_.push_back(kept);
  return holds;
}

Index RuntimeSizes::clamp(const Index& value, const Index& least, const Index& most) {
  return is_less(value, least) ? least : is_less(most, value) ? most : value;
}

Index RuntimeSizes::same(const Index& a, const Index& b) {
  require(is_equal(a, b), "has inputs whose shapes do not fit");
  return b.max() < a.max() ? b : a;
}

Index RuntimeSizes::size_from(const Expr& value) {
  if (value->op == Op::constant || value->op == Op::index) return Index::of(value, 0);
  const std::vector<Expr>& operands = value->operands;
  if (value->op == Op::select) return size_from(operands[decide(operands[0]) ? 1 : 2]);
  if (value->op == Op::minimum || value->op == Op::maximum) {
    const bool is_first = decide(less(operands[0], operands[1])) == (value->op == Op::minimum);
    return size_from(operands[is_first ? 0 : 1]);
  }
  return add_computed(value);
}

/// The host computes it, so that the kernels cannot round it differently. Its bounds come from
/// samples, and `complete` refuses a value beyond them.
Index RuntimeSizes::add_computed(const Expr& value) {
  constexpr std::int64_t kSamples = 64;
  const std::size_t given = bounds_.size() - formulas_.size();
  const std::int64_t usual = evaluate(value, example()).integer;
  std::int64_t least = usual;
  std::int64_t most = usual;
  for (std::int64_t step = -kSamples; step < kSamples; ++step) {
    Shape values;
    for (const Bounds& each : std::span(bounds_).first(given)) {
      const std::int64_t near_a_bound = step < 0 ? each.capacity + step + 1 : each.least + step;
      values.push_back(std::clamp(near_a_bound, each.least, each.capacity));
    }
    for (const Expr& formula : formulas_) values.push_back(evaluate(formula, values).integer);
    least = std::min(least, evaluate(value, values).integer);
    most = std::max(most, evaluate(value, values).integer);
  }
  require(least > INT32_MIN / 2 && most < INT32_MAX / 2, "has a size of more than 2^30");
  const Expr formula = value - integer(least);  // An index's atoms are never negative.
  const auto place = std::ranges::find(formulas_, formula) - formulas_.begin();
  if (place == std::ssize(formulas_)) {
    formulas_.push_back(formula);
    bounds_.push_back({0, most - least, usual - least});
  }
  return (*this)[given + place] + least;
}

}  // namespace ortlane::compiler
