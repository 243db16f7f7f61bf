#include "ir/value_info.h"
#include "ir/checked.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <iterator>

namespace ortlane::ir {
namespace {

constexpr std::size_t kMaxSymbols = 1024;

std::uint64_t new_even_number() {
  static std::atomic<std::uint64_t> next{0};
  return next += 2;
}

}  // namespace

SymDim SymDim::batch() {
  SymDim size;
  size.batch_power_ = 1;
  return size;
}

SymDim SymDim::unknown() { return *of_sum({new_even_number()}, 0); }

SymDim SymDim::broadcast_factor() { return *of_sum({new_even_number() + 1}, 0); }

std::optional<SymDim> SymDim::of_sum(std::vector<std::uint64_t> unknowns, std::int64_t offset) {
  Symbol sum{.offset = offset};
  std::erase(unknowns, 0);
  if (unknowns.size() > sum.unknowns.size() || offset < 0) return std::nullopt;
  if (unknowns.empty()) return offset;
  std::ranges::partial_sort_copy(unknowns, sum.unknowns, std::greater());
  SymDim size;
  size.symbols_.push_back(sum);
  return size;
}

std::optional<std::int64_t> SymDim::constant() const {
  if (has_batch() || !symbols_.empty()) return std::nullopt;
  return factor_;
}

bool SymDim::is_plain_batch() const {
  return factor_ == 1 && batch_power_ == 1 && std::ranges::all_of(symbols_, [](const Symbol& each) {
           return each.unknowns[0] % 2 == 1 && each.unknowns[1] == 0 && each.offset == 0;
         });
}

std::optional<SymDim::Symbol> SymDim::as_sum() const {
  if (has_batch() || is_negative()) return std::nullopt;
  if (symbols_.empty()) return Symbol{.offset = factor_};
  return factor_ == 1 && symbols_.size() == 1 ? std::optional(symbols_[0]) : std::nullopt;
}

SymDim SymDim::operator*(const SymDim& other) const {
  SymDim result;
  result.batch_power_ = batch_power_ + other.batch_power_;
  const auto factor = checked_multiply(factor_, other.factor_);
  if (!factor || symbols_.size() + other.symbols_.size() + result.batch_power_ > kMaxSymbols) {
    throw CannotInfer("has a size too large to follow");
  }
  if (factor == 0) return 0;
  result.factor_ = *factor;
  std::ranges::merge(symbols_, other.symbols_, std::back_inserter(result.symbols_));
  return result;
}

std::optional<SymDim> SymDim::over(const SymDim& divisor) const {
  if (divisor.factor_ <= 0 || factor_ % divisor.factor_ != 0 ||
      batch_power_ < divisor.batch_power_ || !std::ranges::includes(symbols_, divisor.symbols_)) {
    return std::nullopt;
  }
  SymDim result(factor_ / divisor.factor_);
  result.batch_power_ = batch_power_ - divisor.batch_power_;
  std::ranges::set_difference(symbols_, divisor.symbols_, std::back_inserter(result.symbols_));
  return result;
}

std::optional<SymDim> SymDim::plus(const SymDim& other) const {
  const auto a = as_sum();
  const auto b = other.as_sum();
  if (!a || !b || a->offset > INT64_MAX - b->offset) return std::nullopt;
  std::vector unknowns(a->unknowns.begin(), a->unknowns.end());
  unknowns.insert(unknowns.end(), b->unknowns.begin(), b->unknowns.end());
  return of_sum(std::move(unknowns), a->offset + b->offset);
}

std::optional<SymDim> SymDim::minus(const SymDim& other) const {
  if (other == 0 && !is_negative()) return *this;
  auto a = as_sum();
  const auto b = other.as_sum();
  if (!a || !b) return std::nullopt;
  for (const std::uint64_t unknown : b->unknowns) {
    const auto same = std::ranges::find(a->unknowns, unknown);
    if (same != a->unknowns.end()) *same = 0;
    if (same == a->unknowns.end() && unknown != 0) return std::nullopt;
  }
  return of_sum({a->unknowns.begin(), a->unknowns.end()}, a->offset - b->offset);
}

SymDim SymDim::at_batch(std::int64_t rows) const {
  SymDim result = *this;
  result.batch_power_ = 0;
  for (int power = 0; power < batch_power_; ++power) result = result * rows;
  return result;
}

SymDim product(std::span<const SymDim> sizes) {
  SymDim result;
  for (const SymDim& size : sizes) result = result * size;
  return result;
}

std::optional<Shape> constants(const SymShape& sizes) {
  Shape values;
  for (const SymDim& size : sizes) {
    if (!size.constant()) return std::nullopt;
    values.push_back(*size.constant());
  }
  return values;
}

std::optional<std::size_t> listed_count(const SymShape& shape) {
  std::size_t count = 1;
  for (const SymDim& size : shape) {
    const auto length = static_cast<std::size_t>(size.constant().value_or(-1));
    if (length > kMaxListedElements) return std::nullopt;
    count *= length;
    if (count > kMaxListedElements) return std::nullopt;
  }
  return count;
}

SymShape part(const SymShape& sizes, std::size_t first, std::size_t last) {
  last = std::min(last, sizes.size());
  return {sizes.begin() + std::min(first, last), sizes.begin() + last};
}

SymShape joined(SymShape first, const SymShape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void BatchAxisInfo::inherit(const std::shared_ptr<const Diagnostic>& other) {
  if (other && (!diagnostic || other->order < diagnostic->order)) diagnostic = other;
}

ValueInfo ValueInfo::of(const Constant& constant) {
  ValueInfo info{.dtype = constant.dtype,
                 .shape = SymShape(constant.shape.begin(), constant.shape.end()),
                 .is_constant = true};
  const std::size_t count = constant.integers.size() + constant.floats.size();
  if (listed_count(*info.shape) != count) return info;
  if (count == 1 && info.rank() <= 1) {
    info.number =
        constant.floats.empty() ? static_cast<double>(constant.integers[0]) : constant.floats[0];
  }
  // Arithmetic in 16 bits rounds even small whole numbers.
  if (bit_width(constant.dtype) == 16) return info;
  SymScalars& elements = info.elements.emplace();
  for (const std::int64_t value : constant.integers) elements.push_back(SymScalar::of(value));
  for (const double value : constant.floats) {
    const bool is_whole = std::abs(value) <= 0x1p53 && value == std::trunc(value);
    elements.push_back(is_whole ? SymScalar::of(static_cast<std::int64_t>(value)) : SymScalar{});
  }
  return info;
}

std::optional<Integers> ValueInfo::integers() const {
  if (!elements) return std::nullopt;
  Integers values;
  for (const SymScalar& element : *elements) {
    if (!element.constant()) return std::nullopt;
    values.push_back(*element.constant());
  }
  return values;
}

std::optional<int> ValueInfo::row_axis() const {
  if (!shape) return std::nullopt;
  const auto found = std::ranges::find_if(*shape, &SymDim::has_batch);
  if (found == shape->end()) return std::nullopt;
  return static_cast<int>(found - shape->begin());
}

std::optional<int> ValueInfo::plain_row_axis() const {
  const auto axis = row_axis();
  return axis && batch.outer == 1 && (*shape)[*axis].is_plain_batch() ? axis : std::nullopt;
}

bool ValueInfo::counts_rows() const {
  return elements && std::ranges::any_of(*elements, &SymScalar::counts_rows);
}

}  // namespace ortlane::ir
