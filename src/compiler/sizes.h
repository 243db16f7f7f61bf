#pragma once

// Sizes that are known only at run time. A program's tensors and grids are made for their
// capacities, and its kernels read the sizes themselves from `kSizesTensor`.

#include <optional>
#include <stdexcept>

#include "compiler/expr.h"
#include "ortlane/tensor.h"

namespace ortlane::compiler {

/// Leaves a node to ONNX Runtime, with a reason that is worded to follow the node's name.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline void require(bool condition, const char* reason) {
  if (!condition) throw Unsupported(reason);
}

/// In a program with run-time sizes: the part of its port table that has an int32 for each.
constexpr TensorId kSizesTensor = 0;

/// A shape, each of whose sizes is a constant or a function of the run-time sizes.
using Sizes = Indices;

inline Sizes sizes_of(const Shape& shape) { return {shape.begin(), shape.end()}; }
Index count_of(const Sizes& shape);
bool is_fixed(const Sizes& shape);
/// Throws `Unsupported` for a size that varies.
std::int64_t fixed(const Index& size);
Shape fixed(const Sizes& shape);
/// The most that each size can be.
Shape capacity_of(const Sizes& shape);

/// Whether a value reads no tensor and no loop variable.
bool follows_from_sizes(const Expr& value);
/// Of what follows from sizes, given the value of each run-time size.
std::int64_t evaluate(const Index& index, const Shape& values);
Scalar evaluate(const Expr& value, const Shape& values);
Shape evaluate(const Sizes& shape, const Shape& values);

/// A program's run-time sizes, and the conditions on them under which it is right.
///
/// Lowering follows one example. Where the bounds of the sizes do not settle a question, it takes
/// the example's answer, and that answer becomes a condition which the host tests for each request.
class RuntimeSizes {
 public:
  struct Bounds {
    std::int64_t least = 0;
    std::int64_t capacity = 0;
    std::int64_t example = 0;
  };

  RuntimeSizes() = default;
  explicit RuntimeSizes(std::vector<Bounds> given) : bounds_(std::move(given)) {}

  bool empty() const { return bounds_.empty(); }
  int count() const { return static_cast<int>(bounds_.size()); }
  Index operator[](std::size_t id) const;
  Shape example() const;
  /// The values that a request gives, followed by those that the host computes from them. Empty if
  /// the program is not right for them.
  std::optional<Shape> complete(Shape given) const;

  // For lowering. All operands follow from sizes.

  bool decide(const Expr& condition);
  bool is_less(const Index& a, const Index& b) { return decide(less(integer(a), integer(b))); }
  bool is_equal(const Index& a, const Index& b) {
    return decide(compute(Op::equal, {integer(a), integer(b)}));
  }
  Index clamp(const Index& value, const Index& least, const Index& most);
  /// Of two sizes that must be equal, the one with the smaller capacity.
  Index same(const Index& a, const Index& b);
  /// An integer as a size. What index arithmetic cannot express becomes a new run-time size.
  Index size_from(const Expr& value);

 private:
  Index add_computed(const Expr& value);

  std::vector<Bounds> bounds_;
  std::vector<Expr> formulas_;  ///< Of the last sizes.
  std::vector<Expr> conditions_;
};

}  // namespace ortlane::compiler
