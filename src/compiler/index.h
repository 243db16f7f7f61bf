#pragma once

// Index arithmetic. Reshapes, transposes, slices and windows all become an `Index` in a load.

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace ortlane::compiler {

class Expr;
struct Atom;

/// Bit `i` stands for loop variable `i`. The last bit stands for all further ones.
using VariableSet = std::uint64_t;

/// Stands for all run-time sizes.
constexpr VariableSet kSizesBit = VariableSet{1} << 62U;

constexpr VariableSet variable_bit(int id) { return VariableSet{1} << (id < 62 ? id : 63); }

std::uint64_t mix(std::uint64_t hash, std::uint64_t value);

/// A whole number as a constant plus multiples of atoms. Every operation simplifies its result from
/// the ranges of the variables, so that equal indices usually compare equal.
class Index {
 public:
  struct Term {
    std::shared_ptr<const Atom> atom;
    std::int64_t coefficient = 0;
  };

  Index(std::int64_t constant = 0) : offset_(constant) {}  // NOLINT: implicit
  /// A loop variable that runs from 0 up to `extent`.
  static Index variable(int id, std::int64_t extent);
  /// A size that is known only at run time, of one of the requests that share a launch. `least` is
  /// not negative.
  static Index size(int id, std::int64_t least, std::int64_t capacity, const Index& request = 0);
  /// An integer that the kernel computes, and that lies between 0 and `extent`.
  static Index of(const Expr& value, std::int64_t extent);
  static Index of(Term term);

  const std::vector<Term>& terms() const { return terms_; }
  std::int64_t offset() const { return offset_; }
  std::optional<std::int64_t> constant() const;
  std::int64_t min() const;
  std::int64_t max() const;
  VariableSet variables() const;
  /// Whether it has an atom that is computed from data.
  bool depends_on_data() const;
  /// The greatest common divisor of the coefficients, or 0 for a constant.
  std::int64_t step() const;
  /// The smallest magnitude among the coefficients of the terms that use a variable, or 0. Choosing
  /// a request's size is no such use.
  std::int64_t stride_of(int id) const;
  std::uint64_t hash() const;

  bool operator==(const Index& other) const { return hash() == other.hash(); }
  Index operator+(const Index& other) const;
  Index operator-(const Index& other) const { return *this + other * -1; }
  Index operator*(std::int64_t factor) const;
  Index operator*(const Index& other) const;
  /// Rounds down. `divisor` is positive.
  Index operator/(std::int64_t divisor) const;
  /// Never negative. `modulus` is positive.
  Index operator%(std::int64_t modulus) const;

 private:
  std::vector<Term> terms_;  ///< Sorted by the hashes of their atoms, which all differ.
  std::int64_t offset_ = 0;
};

using Indices = std::vector<Index>;

/// It is never negative.
struct Atom {
  enum class Kind { variable, digit, data, size, product };

  Kind kind = Kind::variable;
  int id = 0;  ///< Of a variable, or of a run-time size.
  /// A digit is `base / divisor % modulus`, where `base` is not negative. A modulus of 0 is none.
  /// Of a size, `base` is the request.
  Index base{};
  std::int64_t divisor = 1;
  std::int64_t modulus = 0;
  std::shared_ptr<const Expr> data{};
  std::vector<std::shared_ptr<const Atom>> factors{};  ///< Of a product, sorted by their hashes.

  std::int64_t min = 0;
  std::int64_t max = 0;
  VariableSet variables = 0;
  bool depends_on_data = false;
  std::uint64_t hash = 0;
};

std::int64_t element_count(const std::vector<std::int64_t>& shape);
/// The place of an element in row-major order.
Index flatten(const Indices& indices, const std::vector<std::int64_t>& shape);
/// The reverse of `flatten`.
Indices unflatten(const Index& place, const std::vector<std::int64_t>& shape);
/// One variable for each size, with ids from `first` on.
Indices variables_for(const std::vector<std::int64_t>& shape, int first = 0);

constexpr std::int64_t floor_div(std::int64_t a, std::int64_t b) {
  return a / b - (a % b < 0 ? 1 : 0);
}
constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return floor_div(a + b - 1, b); }
inline Index ceil_div(const Index& a, std::int64_t b) { return (a + (b - 1)) / b; }

}  // namespace ortlane::compiler
