#pragma once

// What an operator's lowering is written with. Each call adds a tensor and the loop that fills it.

#include <map>

#include "compiler/program.h"
#include "core/non_copyable.h"
#include "ir/graph.h"

namespace ortlane::compiler {

/// A tensor of the program, with its logical shape. The default is an input that is left out.
struct Operand {
  TensorId id = -1;
  DType dtype = DType::undefined;
  Sizes shape{};

  explicit operator bool() const { return id >= 0; }
  std::size_t rank() const { return shape.size(); }
  Index size() const { return count_of(shape); }
};

/// The inputs of a DequantizeLinear. `zero_point` may be left out.
struct Quantized {
  Operand values, scale, zero_point;
  std::size_t axis = 0;  ///< Along which a scale of several elements runs.
};

/// What a NonZero has found in a mask.
struct Selection {
  Operand mask;
  Expr count;  ///< As a kernel reads it.
  Operand indices;
};

/// Whether a size follows from the count of a `Selection`, which the host never learns.
bool has_count(const Index& size);
bool has_count(const Sizes& shape);
/// The last step of lowering: loops run over the capacity of each count, and kernels load the
/// count.
void load_counts(Program& program, const std::vector<Selection>& selections);

class Builder : NonCopyable {
 public:
  using Body = std::function<Expr(const Indices& at)>;
  /// Also gets the values of the reduced variables.
  using Term = std::function<Expr(const Indices& at, const Indices& over)>;
  /// Makes the stored value of a reduction's result.
  using Finish = std::function<Expr(const Expr& result, const Indices& at)>;

  explicit Builder(Program& program) : program_(program) {}

  const Target& target() const { return program_.target; }
  RuntimeSizes& sizes() { return program_.sizes; }
  /// The loops that follow are named after this operator.
  void begin(std::string name) { name_ = std::move(name); }
  Loop& last_loop() { return program_.kernels.back().loops.front(); }
  /// The tensor that `reshape` made this one from, or else this one.
  const Operand& before_reshape(const Operand& tensor) const;

  /// By the tensor that each was dequantised to.
  std::map<TensorId, Quantized>& quantized() { return quantized_; }
  std::vector<Selection>& selections() { return selections_; }

  /// A port is dense at the sizes of each run. So it gets a single axis, unless only one size
  /// varies and each of its slices starts at an aligned address.
  Operand port(DType dtype, const Sizes& shape);
  /// Adds the loop that fills a port.
  void write(const Operand& port, const Operand& source);
  /// With no `name`, `data` is on the host and is named after its content.
  Operand constant(const Tensor& data, std::string name = {});
  Operand literal(DType dtype, const Sizes& shape, const std::vector<Scalar>& values);
  Operand integers(const Sizes& shape, const Sizes& values);
  /// Null unless the tensor is short, and follows from constants and fixed sizes alone.
  const std::vector<Scalar>* elements(const Operand& tensor) const;
  /// The elements of a short tensor that follows from constants and sizes, be they fixed or not.
  std::vector<Expr> formulas(const Operand& tensor) const;
  bool has_formulas(const Operand& tensor) const { return formulas_.contains(tensor.id); }

  /// One element. As in ONNX's broadcasting, the last indices count, and a size of 1 ignores its.
  Expr at(const Operand& tensor, const Indices& indices) const;
  /// `outside` where an index is out of range.
  Expr at_or(const Operand& tensor, const Indices& indices, const Expr& outside) const;

  Operand map(DType dtype, const Sizes& shape, const Body& body);
  /// A reduction over at most `unroll` values becomes a plain expression.
  Operand reduce(Reduction reduction, DType dtype, const Sizes& shape, const Sizes& over,
                 const Term& term, const Finish& finish = {}, std::int64_t unroll = 16);
  /// Sums `left` times `right`. `left` should be contiguous along the last reduced variable.
  Operand matmul(DType dtype, const Sizes& shape, const Sizes& over, const Term& left,
                 const Term& right, const Finish& finish = {});
  /// A copy that is kept in memory, in row-major order.
  Operand pinned(const Operand& tensor);
  Operand reshape(const Operand& tensor, const Sizes& shape);
  Operand transpose(const Operand& tensor, const std::vector<std::int64_t>& order);
  Operand concatenate(std::vector<Operand> parts, std::size_t axis);
  Sizes broadcast(const Sizes& a, const Sizes& b);

 private:
  void check_shape(const Sizes& shape);
  Operand add(TensorInfo info, const Sizes& shape);
  /// Adds the loop, with its one store.
  Operand add(Loop loop, DType dtype, const Expr& value);

  Program& program_;
  std::string name_;
  std::map<TensorId, std::vector<Scalar>> elements_;
  std::map<TensorId, std::vector<Expr>> formulas_;  ///< Of those that depend on run-time sizes.
  std::map<TensorId, Operand> reshaped_from_;
  std::map<TensorId, Quantized> quantized_;
  std::vector<Selection> selections_;
};

/// One node, as its lowering sees it.
struct NodeContext {
  Builder& builder;
  const ir::Node& node;
  std::int64_t opset = 0;
  bool may_stay_with_runtime = false;  ///< The program can do without compiling the node.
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
  /// The same where the integers may depend on run-time sizes.
  std::optional<Sizes> sizes(std::string_view attribute, std::size_t input) const;
  std::vector<float> floats(std::string_view attribute, std::size_t input = SIZE_MAX) const;
};

/// An axis that may count from the end.
std::size_t axis_of(std::int64_t axis, std::size_t rank);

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
Lowerings selection_lowerings();
Lowerings reduction_lowerings();
Lowerings spatial_lowerings();
Lowerings matmul_lowerings();
Lowerings attention_lowerings();
Lowerings recurrent_lowerings();

// What the lowerings of several files share.

/// A function of one float, by its operator's name. `number` gives an attribute, or its default.
using FindNumber = std::function<float(std::string_view name, float fallback)>;
Expr activation(std::string_view op, const Expr& x, const FindNumber& number);
/// Adds `residual`, which may be left out, and applies what the attribute "activation" names.
Operand with_fused_activation(NodeContext& ctx, const Operand& y, const Operand& residual);
/// One element of `data` along `axis`. An index may count from the end. Out of range it gives zero.
Expr gathered(Builder& builder, const Operand& data, Indices at, std::size_t axis,
              const Expr& index);
/// Where the element at `at` of a reshape to `shape` lies in a tensor of the shape `source`.
Indices place_before_reshape(const Indices& at, const Sizes& shape, const Sizes& source);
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
