#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace ortlane::rows {

/// A whole number as a product: of a constant, of the batch size, and of symbols. A symbol is not
/// negative, and depends neither on the batch size nor on what the rows hold.
class Size {
 public:
  Size(std::int64_t constant = 1) : factor_(constant) {}  // NOLINT: implicit
  static Size batch();
  /// A new symbol.
  static Size unknown();
  /// A new symbol for how far broadcasting stretches an open size. In most calls it is 1.
  static Size stretch();

  std::optional<std::int64_t> constant() const;
  bool has_batch() const { return batch_power_ > 0; }
  int batch_power() const { return batch_power_; }
  bool is_negative() const { return factor_ < 0; }
  std::size_t symbol_count() const { return symbols_.size(); }
  /// Whether it is the batch size, unless a call makes an open size stretch.
  bool is_plain_batch() const;

  /// Throws `Refusal` on overflow.
  Size operator*(const Size& other) const;
  /// Empty unless it divides for every value of the symbols.
  std::optional<Size> over(const Size& divisor) const;
  /// With `rows` for the batch size.
  Size at_batch(std::int64_t rows) const;

  bool operator==(const Size&) const = default;

 private:
  std::int64_t factor_;
  int batch_power_ = 0;
  std::vector<std::uint64_t> symbols_;  ///< Sorted. Those of `stretch` are odd.
};

using Sizes = std::vector<Size>;

Size product(std::span<const Size> sizes);

/// Empty unless all are constant.
std::optional<std::vector<std::int64_t>> constants(const Sizes& sizes);

}  // namespace ortlane::rows
