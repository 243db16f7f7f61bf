#pragma once

// Scalar expressions over loop variables: what a kernel computes for one element.

#include <functional>
#include <span>
#include <string_view>
#include <unordered_map>

#include "compiler/index.h"
#include "ortlane/dtype.h"

namespace ortlane::compiler {

/// An index in `Program::tensors`.
using TensorId = int;

// clang-format off
enum class Op {
  constant,
  load,         ///< Outside its tensor it gives any value, which a `select` must discard.
  index,        ///< An `Index` as an integer.
  in_range,     ///< Whether an `Index` is from 0 up to `constant`.
  accumulator,  ///< The result of the loop's reduction.
  select,
  cast,         ///< To `dtype`, rounding or wrapping as a store of that type would.
  round_tf32,
  add, subtract, multiply, divide, remainder, power,
  minimum, maximum,  ///< Both give NaN for a NaN.
  fma,
  less, less_equal, equal, logical_and, logical_or, logical_not,
  negate, abs, exp, log, log1p, sqrt, erf, tanh, sigmoid, sin, cos, floor, ceil, round_even,
};
// clang-format on

std::string_view name_of(Op op);

/// Floats compute in float32, and integers and bool in int64.
struct Scalar {
  float real = 0;
  std::int64_t integer = 0;
};

constexpr bool is_float(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float16 || dtype == DType::bfloat16;
}

/// Applies an operation whose operands have the type `from`, and whose result has the type `to`.
Scalar apply(Op op, DType from, DType to, std::span<const Scalar> operands);

Scalar read_element(DType dtype, const void* elements, std::int64_t at);
void write_element(DType dtype, void* elements, std::int64_t at, Scalar value);

struct ExprNode;

/// An immutable expression. Two with the same structure compare equal, so a kernel computes them
/// once. The functions that make one fold constants.
class Expr {
 public:
  Expr(float constant);  // NOLINT: implicit
  explicit Expr(ExprNode node);

  const ExprNode* operator->() const { return node_.get(); }
  const ExprNode& operator*() const { return *node_; }
  bool operator==(const Expr& other) const;

 private:
  std::shared_ptr<const ExprNode> node_;
};

struct ExprNode {
  Op op = Op::constant;
  /// The narrowest type that is known to hold the value exactly.
  DType dtype = DType::float32;
  std::vector<Expr> operands{};
  Indices indices{};
  Scalar constant{};
  TensorId tensor = -1;

  // `Expr` fills in the rest.
  VariableSet variables = 0;
  int depth = 0;
  std::uint64_t hash = 0;
};

Expr constant(DType dtype, Scalar value);
Expr integer(std::int64_t value);
Expr boolean(bool value);
Expr integer(const Index& index);
Expr load(TensorId tensor, DType dtype, Indices indices);
Expr accumulator(DType dtype);
/// Whether `index` is from 0 up to `extent`.
Expr in_range(const Index& index, std::int64_t extent);
/// The same for an extent that may be known only at run time.
Expr in_range(const Index& index, const Index& extent);
Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false);
Expr cast(const Expr& value, DType dtype);
/// Any operation from `round_tf32` on. If one operand is a float, the others are converted.
Expr compute(Op op, std::vector<Expr> operands);

inline Expr operator+(const Expr& a, const Expr& b) { return compute(Op::add, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return compute(Op::subtract, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return compute(Op::multiply, {a, b}); }
inline Expr operator/(const Expr& a, const Expr& b) { return compute(Op::divide, {a, b}); }
inline Expr operator&(const Expr& a, const Expr& b) { return compute(Op::logical_and, {a, b}); }
/// The logical or of two conditions.
Expr either(const Expr& a, const Expr& b);
inline Expr less(const Expr& a, const Expr& b) { return compute(Op::less, {a, b}); }
inline Expr minimum(const Expr& a, const Expr& b) { return compute(Op::minimum, {a, b}); }
inline Expr maximum(const Expr& a, const Expr& b) { return compute(Op::maximum, {a, b}); }
inline Expr zero(DType dtype) { return constant(dtype, {}); }
/// Whether it is a constant of that value.
bool is_constant(const Expr& value, double wanted);

/// Calls `action` once for each distinct subexpression, those in indices too, operands first.
void visit(std::span<const Expr> roots, const std::function<void(const Expr&)>& action);
/// The distinct loads.
std::vector<Expr> loads_in(std::span<const Expr> roots);

/// Replaces variables and leaves, and simplifies what follows from that.
class Rewriter {
 public:
  /// Gets each load, whose indices have been rewritten, and the accumulator.
  using ReplaceLeaf = std::function<Expr(const Expr& leaf)>;
  /// Gets each run-time size, with its id.
  using ReplaceSize = std::function<Index(const Index& size, int id)>;

  /// Variable `i` becomes `variables[i]`. With none, all variables stay. Run-time sizes become
  /// those of `request`, if that is given.
  explicit Rewriter(Indices variables, ReplaceLeaf replace_leaf = {},
                    std::optional<Index> request = {})
      : variables_(std::move(variables)),
        replace_leaf_(std::move(replace_leaf)),
        request_(std::move(request)) {}
  static Rewriter of_sizes(ReplaceSize replace_size);

  Expr operator()(const Expr& value);
  Index operator()(const Index& index);
  Indices operator()(const Indices& indices);

 private:
  Expr rebuild(const Expr& value);

  Indices variables_;
  ReplaceLeaf replace_leaf_;
  std::optional<Index> request_;
  ReplaceSize replace_size_;
  std::unordered_map<std::uint64_t, Expr> done_;
};

}  // namespace ortlane::compiler
