#include "rows/rules/folding.h"

#include <algorithm>

namespace ortlane::rows {
namespace {

using Integer = std::optional<std::int64_t>;

Integer fold_constants(std::string_view op, std::int64_t a, std::int64_t b, bool real) {
  std::int64_t result = 0;
  if (op == "Add") return __builtin_add_overflow(a, b, &result) ? Integer() : result;
  if (op == "Sub") return __builtin_sub_overflow(a, b, &result) ? Integer() : result;
  if (op == "Div" && !real && b > 0) return a / b;
  if (op == "Mod" && a >= 0 && b > 0) return a % b;
  if (op == "Min") return std::min(a, b);
  if (op == "Max") return std::max(a, b);
  if (op == "Equal") return a == b;
  if (op == "Less") return a < b;
  if (op == "LessOrEqual") return a <= b;
  if (op == "Greater") return a > b;
  if (op == "GreaterOrEqual") return a >= b;
  if (op == "And") return a != 0 && b != 0;
  if (op == "Or") return a != 0 || b != 0;
  return std::nullopt;
}

std::optional<Size> fold_unary(std::string_view op, const Size& a) {
  if (op == "Floor" || op == "Ceil" || op == "Round") return a;
  if (op == "Neg") return a * -1;
  if (op == "Abs") return a.is_negative() ? a * -1 : a;
  if (op == "Not" && a.constant()) return a == 0 ? 1 : 0;
  return std::nullopt;
}

std::optional<Size> fold_binary(std::string_view op, const Size& a, const Size& b, bool real) {
  if (op == "Mul") return a * b;
  if (op == "Div" && a.over(b)) return a.over(b);
  if (a.constant() && b.constant()) return fold_constants(op, *a.constant(), *b.constant(), real);
  if ((op == "Add" || op == "Sub") && b == 0) return a;
  if (op == "Add" && a == 0) return b;
  if (a.is_negative() || b.is_negative()) {
    // Exporters look for -1 in the shape that they expand to.
    const bool differ = a.is_negative() != b.is_negative() && (a.is_negative() ? a : b).constant();
    return op == "Equal" && differ ? std::optional<Size>(0) : std::nullopt;
  }
  const bool gives_a_size = op == "Add" || op == "Min" || op == "Max" || (op == "Div" && !real);
  if (gives_a_size && !a.has_batch() && !b.has_batch()) return Size::unknown();
  return std::nullopt;
}

}  // namespace

Number fold(std::string_view op, const Numbers& operands, bool real) {
  if (op == "Where" && operands.at(0).constant()) {
    return operands.at(operands[0].constant() != 0 ? 1 : 2);
  }
  std::optional<Size> result;
  if (operands.size() == 1 && operands[0].exact) result = fold_unary(op, *operands[0].exact);
  if (operands.size() == 2 && operands[0].exact && operands[1].exact) {
    result = fold_binary(op, *operands[0].exact, *operands[1].exact, real);
  }
  if (result) return Number::of(*result);
  return {.counts_rows = std::ranges::any_of(operands, &Number::counts_rows)};
}

Number fold_cast(const Number& number, DType to) {
  constexpr std::int64_t kExactInFloat = 1 << 24;
  const Integer value = number.constant();
  if (to == DType::boolean && value) return Number::of(*value != 0 ? 1 : 0);
  const bool fits = !value || (*value > -kExactInFloat && *value < kExactInFloat);
  const bool wide = to == DType::int32 || to == DType::float32 || to == DType::float64;
  return to == DType::int64 || (wide && fits) ? number : Number{.counts_rows = number.counts_rows};
}

std::vector<Offsets> plain_view(const Sizes& shape) {
  std::vector<Offsets> view(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    const std::int64_t length = shape[axis].constant().value();
    for (std::int64_t index = 0; index < length; ++index) view[axis].push_back(index * stride);
    stride *= length;
  }
  return view;
}

Numbers read_view(const Numbers& elements, const std::vector<Offsets>& view) {
  Offsets flat{0};
  for (const Offsets& axis : view) {
    Offsets longer;
    for (const auto start : flat) {
      for (const auto offset : axis) longer.push_back(start + offset);
    }
    flat = std::move(longer);
  }
  Numbers result;
  for (const auto offset : flat) result.push_back(elements.at(offset));
  return result;
}

Numbers repeat_to(const Numbers& elements, const Sizes& from, const Sizes& to) {
  if (elements.empty()) return Numbers(listed_count(to).value());
  auto view = plain_view(joined(Sizes(to.size() - from.size(), 1), from));
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    Offsets repeated(to[axis].constant().value());
    for (std::size_t index = 0; index < repeated.size(); ++index) {
      repeated[index] = view[axis][index % view[axis].size()];
    }
    view[axis] = std::move(repeated);
  }
  return read_view(elements, view);
}

Size as_size(const Number& number) {
  if (number.is_size()) return *number.exact;
  if (number.counts_rows) throw Refusal("makes an axis whose size is no multiple of the batch's");
  return Size::unknown();
}

}  // namespace ortlane::rows
