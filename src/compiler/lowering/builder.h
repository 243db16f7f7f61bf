#pragma once

// What an operator's lowering is written with. Each call adds a tensor and the loop that fills it.

#include <map>
#include <stdexcept>

#include "compiler/program.h"
#include "core/non_copyable.h"
#include "ir/graph.h"

namespace ortlane::compiler {

/// Leaves a node to ONNX Runtime, with a reason that is worded to follow the node's name.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline void require(bool condition, const char* reason) {
  if (!condition) throw Unsupported(reason);
}

/// A tensor of the program, with its logical shape. The default is an input that is left out.
struct Operand {
  TensorId id = -1;
  DType dtype = DType::undefined;
  Shape shape{};

  explicit operator bool() const { return id >= 0; }
  std::size_t rank() const { return shape.size(); }
  std::int64_t size() const { return element_count(shape); }
};

/// The inputs of a DequantizeLinear. `zero_point` may be left out.
struct Quantized {
  Operand values, scale, zero_point;
  std::size_t axis = 0;  ///< Along which a scale of several elements runs.
};

class Builder : NonCopyable {
 public:
  using Body = std::function<Expr(const Indices& at)>;
  /// Also gets the values of the reduced variables.
  using Term = std::function<Expr(const Indices& at, const Indices& over)>;
  /// Makes the stored value of a reduction's result.
  using Finish = std::function<Expr(const Expr& result, const Indices& at)>;

  explicit Builder(Program& program) : program_(program) {}

  const Target& target() const { return program_.target; }
  /// The loops that follow are named after this operator.
  void begin(std::string name) { name_ = std::move(name); }
  Loop& last_loop() { return program_.kernels.back().loops.front(); }
  /// The tensor that `reshape` made this one from, or else this one.
  const Operand& before_reshape(const Operand& tensor) const;

  /// By the tensor that each was dequantised to.
  std::map<TensorId, Quantized>& quantized() { return quantized_; }

  Operand port(DType dtype, const Shape& shape);
  /// With no `name`, `data` is on the host and is named after its content.
  Operand constant(const Tensor& data, std::string name = {});
  Operand literal(DType dtype, const Shape& shape, const std::vector<Scalar>& values);
  Operand integers(const Shape& shape, const std::vector<std::int64_t>& values);
  /// Null unless the tensor is short and follows from constants and shapes alone.
  const std::vector<Scalar>* elements(const Operand& tensor) const;

  /// One element. As in ONNX's broadcasting, the last indices count, and a size of 1 ignores its.
  Expr at(const Operand& tensor, const Indices& indices) const;
  /// `outside` where an index is out of range.
  Expr at_or(const Operand& tensor, const Indices& indices, const Expr& outside) const;

  Operand map(DType dtype, const Shape& shape, const Body& body);
  /// A reduction over at most `unroll` values becomes a plain expression.
  Operand reduce(Reduction reduction, DType dtype, const Shape& shape, const Shape& over,
                 const Term& term, const Finish& finish = {}, std::int64_t unroll = 16);
  /// Sums `left` times `right`. `left` should be contiguous along the last reduced variable.
  Operand matmul(DType dtype, const Shape& shape, const Shape& over, const Term& left,
                 const Term& right, const Finish& finish = {});
  /// A copy that is kept in memory, in row-major order.
  Operand pinned(const Operand& tensor);
  Operand reshape(const Operand& tensor, const Shape& shape);
  Operand transpose(const Operand& tensor, const std::vector<std::int64_t>& order);
  Operand concatenate(std::vector<Operand> parts, std::size_t axis);

 private:
  Operand add(TensorInfo info);
  /// Adds the loop, with its one store.
  Operand add(Loop loop, DType dtype, const Expr& value);

  Program& program_;
  std::string name_;
  std::map<TensorId, std::vector<Scalar>> elements_;
  std::map<TensorId, Operand> reshaped_from_;
  std::map<TensorId, Quantized> quantized_;
};

/// One node, as its lowering sees it.
struct NodeContext {
  Builder& builder;
  const ir::Node& node;
  std::int64_t opset = 0;
  std::vector<Operand> inputs{};
  std::vector<Operand> outputs{};
  /// The value of a tensor attribute.
  std::function<Operand(const ir::Constant&)> read_constant{};

  Builder* operator->() const { return &builder; }
  bool has(std::size_t input) const { return input < inputs.size() && inputs[input]; }
  /// Throws `Unsupported` for an input that is left out.
  const Operand& operator[](std::size_t input) const;
  Operand optional(std::size_t input) const { return has(input) ? inputs[input] : Operand{}; }
  /// Adds the next output.
  void give(Operand output) { outputs.push_back(std::move(output)); }

  // Each of these throws `Unsupported` if the input is not known when the graph is compiled.
  const std::vector<Scalar>& known(std::size_t input) const;
  /// An attribute or, in later opsets, an input. Empty if both are left out.
  std::optional<ir::Integers> integers(std::string_view attribute,
                                       std::size_t input = SIZE_MAX) const;
  std::vector<float> floats(std::string_view attribute, std::size_t input = SIZE_MAX) const;
};

/// An axis that may count from the end.
std::size_t axis_of(std::int64_t axis, std::size_t rank);
Shape broadcast(const Shape& a, const Shape& b);

/// The items from `first` up to `last`, or to the end.
template <class T>
std::vector<T> part(const std::vector<T>& items, std::size_t first, std::size_t last = SIZE_MAX) {
  require(first <= items.size(), "has an input with too few axes");
  return {items.begin() + std::ptrdiff_t(first),
          items.begin() + std::ptrdiff_t(std::min(last, items.size()))};
}

template <class T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

template <class T>
std::vector<T> with(std::vector<T> items, std::size_t at, std::type_identity_t<T> item) {
  items.at(at) = std::move(item);
  return items;
}

struct Lowering {
  std::string_view ops;  ///< As `ir::operator_names` takes them.
  void (*lower)(NodeContext&);
};

using Lowerings = std::span<const Lowering>;

Lowerings elementwise_lowerings();
Lowerings movement_lowerings();
Lowerings reduction_lowerings();
Lowerings spatial_lowerings();
Lowerings matmul_lowerings();
Lowerings attention_lowerings();

// What the lowerings of several files share.

/// A function of one float, by its operator's name. `number` gives an attribute, or its default.
using FindNumber = std::function<float(std::string_view name, float fallback)>;
Expr activation(std::string_view op, const Expr& x, const FindNumber& number);
/// Adds `residual`, which may be left out, and applies what the attribute "activation" names.
Operand with_fused_activation(NodeContext& ctx, const Operand& y, const Operand& residual);
/// One element of `data` along `axis`. An index may count from the end. Out of range it gives zero.
Expr gathered(Builder& builder, const Operand& data, Indices at, std::size_t axis,
              const Expr& index);
/// The outputs of DynamicQuantizeLinear.
std::vector<Operand> quantize_dynamically(Builder& builder, const Operand& x);
/// Along the last axis.
Operand softmax(Builder& builder, const Operand& x);
/// Over the axes from `axis` on. `scale` and `bias` may be left out.
Operand layer_norm(Builder& builder, const Operand& x, const Operand& scale, const Operand& bias,
                   std::size_t axis, float epsilon, bool subtracts_mean = true);
/// As ONNX's MatMul, with an epilogue.
Operand matrix_product(Builder& builder, Operand a, Operand b, DType dtype,
                       const Builder::Finish& finish = {});

}  // namespace ortlane::compiler
