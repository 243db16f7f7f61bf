#include "rows/size.h"

#include <algorithm>
#include <atomic>
#include <iterator>

#include "rows/refusal.h"

namespace ortlane::rows {
namespace {

constexpr std::size_t kMaxSymbols = 1024;

std::uint64_t new_even_symbol() {
  static std::atomic<std::uint64_t> next{0};
  return next += 2;
}

}  // namespace

Size Size::batch() {
  Size size;
  size.batch_power_ = 1;
  return size;
}

Size Size::unknown() {
  Size size;
  size.symbols_.push_back(new_even_symbol());
  return size;
}

Size Size::stretch() {
  Size size;
  size.symbols_.push_back(new_even_symbol() + 1);
  return size;
}

std::optional<std::int64_t> Size::constant() const {
  if (has_batch() || !symbols_.empty()) return std::nullopt;
  return factor_;
}

bool Size::is_plain_batch() const {
  return factor_ == 1 && batch_power_ == 1 &&
         std::ranges::all_of(symbols_, [](std::uint64_t symbol) { return symbol % 2 == 1; });
}

Size Size::operator*(const Size& other) const {
  Size result;
  result.batch_power_ = batch_power_ + other.batch_power_;
  if (__builtin_mul_overflow(factor_, other.factor_, &result.factor_) ||
      symbols_.size() + other.symbols_.size() + result.batch_power_ > kMaxSymbols) {
    throw Refusal("has a size too large to follow");
  }
  if (result.factor_ == 0) return 0;
  std::ranges::merge(symbols_, other.symbols_, std::back_inserter(result.symbols_));
  return result;
}

std::optional<Size> Size::over(const Size& divisor) const {
  if (divisor.factor_ <= 0 || factor_ % divisor.factor_ != 0 ||
      batch_power_ < divisor.batch_power_ || !std::ranges::includes(symbols_, divisor.symbols_)) {
    return std::nullopt;
  }
  Size result(factor_ / divisor.factor_);
  result.batch_power_ = batch_power_ - divisor.batch_power_;
  std::ranges::set_difference(symbols_, divisor.symbols_, std::back_inserter(result.symbols_));
  return result;
}

Size Size::at_batch(std::int64_t rows) const {
  Size result = *this;
  result.batch_power_ = 0;
  for (int power = 0; power < batch_power_; ++power) result = result * rows;
  return result;
}

Size product(std::span<const Size> sizes) {
  Size result;
  for (const Size& size : sizes) result = result * size;
  return result;
}

std::optional<std::vector<std::int64_t>> constants(const Sizes& sizes) {
  std::vector<std::int64_t> values;
  for (const Size& size : sizes) {
    const auto value = size.constant();
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

}  // namespace ortlane::rows
