#pragma once

// What shape inference knows of a value: its type, its symbolic shape, and its folded elements.

#include <any>
#include <array>
#include <memory>
#include <span>
#include <stdexcept>

#include "ir/graph.h"

namespace ortlane::ir {

/// Ends a node's rule, with a reason that is worded to follow the node's name. The inference
/// catches it.
class CannotInfer : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A whole number as a product of a constant, of symbols, and of a power of the batch size. Two
/// that compare equal are equal in every run.
///
/// The batch size is a symbol that only the analyses of batching and padding introduce. No other
/// symbol is negative, or depends on the batch size or on what the rows hold.
class SymDim {
 public:
  /// A sum of a few unknown sizes and a constant. Most have one unknown size and nothing else.
  struct Symbol {
    std::array<std::uint64_t, 3> unknowns{};  ///< Descending, and then zeros.
    std::int64_t offset = 0;

    auto operator<=>(const Symbol&) const = default;
  };

  SymDim(std::int64_t constant = 1) : factor_(constant) {}  // NOLINT: implicit
  static SymDim batch();
  /// A new symbol.
  static SymDim unknown();
  /// A new symbol for the factor by which broadcasting widens an open size. It is usually 1.
  static SymDim broadcast_factor();

  std::optional<std::int64_t> constant() const;
  std::int64_t factor() const { return factor_; }
  const std::vector<Symbol>& symbols() const { return symbols_; }
  int batch_power() const { return batch_power_; }
  bool has_batch() const { return batch_power_ > 0; }
  bool is_negative() const { return factor_ < 0; }
  /// Whether it is the batch size, times nothing but broadcast factors.
  bool is_plain_batch() const;
  /// Empty unless it is one symbol, or a constant that is not negative.
  std::optional<Symbol> as_sum() const;

  /// Throws `CannotInfer` on overflow.
  SymDim operator*(const SymDim& other) const;
  /// Empty unless the division is exact for every value of the symbols.
  std::optional<SymDim> over(const SymDim& divisor) const;
  /// Empty unless the result is one `Symbol` or a constant that is not negative.
  std::optional<SymDim> plus(const SymDim& other) const;
  std::optional<SymDim> minus(const SymDim& other) const;
  /// With `rows` for the batch size.
  SymDim at_batch(std::int64_t rows) const;

  auto operator<=>(const SymDim&) const = default;

 private:
  static std::optional<SymDim> of_sum(std::vector<std::uint64_t> unknowns, std::int64_t offset);

  std::int64_t factor_;
  int batch_power_ = 0;
  std::vector<Symbol> symbols_;  ///< Sorted. The unknown size of a broadcast factor is odd.
};

using SymShape = std::vector<SymDim>;

SymDim product(std::span<const SymDim> sizes);
/// Empty unless every size is constant.
std::optional<Shape> constants(const SymShape& sizes);
/// How many elements a shape has, if that is a constant of at most `kMaxListedElements`.
std::optional<std::size_t> listed_count(const SymShape& shape);
/// The sizes from `first` up to `last`, or to the end.
SymShape part(const SymShape& sizes, std::size_t first, std::size_t last = SIZE_MAX);
SymShape joined(SymShape first, const SymShape& second);

/// One element of a short tensor, such as a shape.
struct SymScalar {
  std::optional<SymDim> exact{};
  bool counts_rows = false;  ///< Whether it depends on the batch size.

  static SymScalar of(const SymDim& size) { return {size, size.has_batch()}; }
  std::optional<std::int64_t> constant() const { return exact ? exact->constant() : std::nullopt; }
  bool is_size() const { return exact && !exact->is_negative(); }
};

using SymScalars = std::vector<SymScalar>;

/// How a value depends on the batch. Only analysis/batch_checker.h gives this a meaning.
///
/// Unless there is a diagnostic, at most one axis has the batch size in it. That axis is `outer`
/// runs, each of which gives every row an equal part in turn, and an element there depends on no
/// other row, nor on its row's place, nor on the batch size. With no such axis, the value depends
/// on the batch only as its `elements` say.
struct BatchAxisInfo {
  SymDim outer{};
  std::shared_ptr<const Diagnostic> diagnostic{};
  std::any annotation{};  ///< Whatever else the running analysis knows of the value.

  /// Keeps the earlier of the present diagnostic and `other`, which may be null.
  void inherit(const std::shared_ptr<const Diagnostic>& other);
};

/// What holds for a value in every run that succeeds.
struct ValueInfo {
  DType dtype = DType::undefined;
  std::optional<SymShape> shape{};
  std::optional<SymScalars> elements{};  ///< Of a short tensor. Only whole numbers are exact.
  std::optional<double> number{};        ///< The element of a scalar, or of a list of one.
  bool is_constant = false;              ///< ONNX Runtime can compute the value at load.
  BatchAxisInfo batch{};

  static ValueInfo of(const Constant& constant);

  /// 0 if the rank is not known.
  std::size_t rank() const { return shape ? shape->size() : 0; }
  /// The elements, if each is a known whole number.
  std::optional<Integers> integers() const;

  /// The first axis that has the batch size in it.
  std::optional<int> row_axis() const;
  /// The row axis, if it has one element for each row.
  std::optional<int> plain_row_axis() const;
  bool counts_rows() const;
  bool involves_batch() const { return batch.diagnostic || row_axis() || counts_rows(); }
};

}  // namespace ortlane::ir
