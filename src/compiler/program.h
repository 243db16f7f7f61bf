#pragma once

// What the compiler makes of a graph for one set of shapes, or a range of them: loops over tensors,
// in kernels.

#include <array>
#include <set>
#include <string>

#include "compiler/sizes.h"
#include "device/cuda/library_calls.h"
#include "ortlane/tensor.h"

namespace ortlane::compiler {

/// The GPU that a program is for.
struct Target {
  int architecture = 90;  ///< Such as 90 for sm_90.
  int multiprocessors = 132;
  std::int64_t shared_bytes = 227 << 10;  ///< The most that a block can have.
  bool allows_tf32 = true;
  /// Of weights that are copied into a faster form although a kernel could read the originals.
  std::int64_t max_packed_bytes = 160 << 20;

  bool uses_tf32() const { return allows_tf32 && architecture >= 80; }
};

/// Of one tensor. Kernels index with 32 bits, and an index may lie some way outside its tensor.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 30U;

enum class Role {
  temporary,  ///< It lies in the workspace.
  port,       ///< A feed, a fetch, or a value that a node of ONNX Runtime reads or writes.
  constant,   ///< A weight, or computed once from weights.
};

struct TensorInfo {
  DType dtype = DType::undefined;
  /// The capacities. From the layout pass on, every tensor has one axis, and is indexed by its
  /// place in memory.
  Shape shape{};
  Role role = Role::temporary;
  /// Of a constant, it stands for the content, so that plans can share the tensor.
  std::string name{};
  /// Of a constant that no loop computes, on the host or on the device.
  Tensor data{};
  /// It is written to memory in row-major order, although inlining its loop would be possible.
  bool is_pinned = false;
  /// Only the kernel that writes it reads it, so it need not reach global memory.
  bool is_local = false;
  std::size_t offset = 0;  ///< In the workspace, or in the port table.
  /// Of a port in the table: the product of the sizes before the one that varies. Each such *slice*
  /// of a request's tensor is contiguous.
  std::int64_t slices = 1;

  std::int64_t size() const { return element_count(shape); }
  std::int64_t element_bytes() const { return static_cast<std::int64_t>(bit_width(dtype) / 8); }
  std::size_t bytes() const { return static_cast<std::size_t>(size() * element_bytes()); }
};

struct Store {
  TensorId tensor = -1;
  Indices indices{};
  Expr value = 0.0F;
  Expr guard = boolean(true);
};

enum class LoopKind {
  map,     ///< It has no reduced variable.
  reduce,  ///< It combines the values of its one operand.
  matmul,  ///< It sums the products of its two operands.
  /// Its operands are those of `AttentionOperand`. Its reduced variables are the key and the depth.
  attention,
  runtime,  ///< A node of ONNX Runtime. Its operands load from its inputs.
};

enum class Reduction { sum, product, minimum, maximum };

Op combining_op(Reduction reduction);
Expr identity_of(Reduction reduction, DType dtype);

/// An attention sums `kValue` over the keys, weighted by the softmax of `kScore`. In `kScore` the
/// accumulator is the sum of `kQuery` times `kKey` over the depth.
enum AttentionOperand { kQuery, kKey, kValue, kScore };

/// A concatenation of two tensors, of which the first has a length that varies.
struct Appended {
  std::size_t axis = 0;
  TensorId earlier = -1;
  TensorId added = -1;
  Index earlier_length{};
};

/// For each value of its parallel variables, a loop reduces over its other variables, and then does
/// its stores. Those are its epilogue, and may use the accumulator.
struct Loop {
  LoopKind kind = LoopKind::map;
  Shape extents{};           ///< Of each variable, by its id.
  std::size_t parallel = 0;  ///< How many of the first variables are parallel.
  std::vector<Expr> operands{};
  std::vector<Store> stores{};
  Reduction reduction = Reduction::sum;
  std::string name{};  ///< Of the operator that it comes from.

  /// The types in which a matmul multiplies its two operands. An attention has the first for all.
  std::array<DType, 2> operand_types{};

  bool has_rounded_weights = false;  ///< The second operand has been rounded to TF32.

  /// Where this is false the loop need not store, since no result of the program depends on it.
  Expr is_needed = boolean(true);
  /// Of an attention: how many keys there are, if that varies.
  std::optional<Index> keys{};

  // What lowering knows of some loops, for the passes.
  Sizes sizes{};  ///< The extents at run time, if any of them varies.
  std::optional<cuda::ConvGeometry> convolution{};
  /// Of a concatenation: its axis, and each part in order.
  std::optional<std::pair<std::size_t, std::vector<TensorId>>> concatenation{};
  std::optional<Appended> appended{};
  std::optional<TensorId> softmax_of{};  ///< It stores the softmax of this, along the last axis.
  bool nan_rows_give_zero = false;       ///< Of an attention.

  Shape parallel_extents() const {
    return {extents.begin(), extents.begin() + std::ptrdiff_t(parallel)};
  }
  Shape reduced_extents() const {
    return {extents.begin() + std::ptrdiff_t(parallel), extents.end()};
  }
  /// The operands, and each store's value and guard.
  std::vector<Expr> expressions() const;
  std::vector<Expr> loads() const { return loads_in(expressions()); }
  void rewrite(Rewriter rewriter);
};

/// One launch.
struct Kernel {
  std::vector<Loop> loops{};
  /// With several loops: into how many independent parts they all divide. One block does one part
  /// of each loop in turn, and the parts are the leading values of the parallel variables.
  std::int64_t groups = 1;
  /// Kernels of one level do not depend on each other, and follow all those of lower levels.
  int level = 0;

  std::set<TensorId> reads() const;
  std::set<TensorId> writes() const;
  bool is_runtime_node() const { return loops.front().kind == LoopKind::runtime; }
};

struct Program {
  Target target{};
  std::vector<TensorInfo> tensors{};
  /// Each follows those whose results it reads. Those that write constants run once, at the start.
  std::vector<Kernel> kernels{};
  std::size_t workspace_bytes = 0;
  RuntimeSizes sizes{};

  // The rest is for a program with run-time sizes, which has a port table (port_table.h).
  std::int64_t requests = 1;  ///< How many can share a launch.
  std::size_t port_table_bytes = 0;
  /// Each input, with the output that starts with it and so may be the same memory.
  std::vector<std::pair<TensorId, TensorId>> appends{};

  bool is_in_port_table(TensorId id) const {
    return !sizes.empty() && id != kSizesTensor && (*this)[id].role == Role::port;
  }
  /// The capacity of a port's slice, or of any other tensor.
  std::int64_t slice_size(TensorId id) const {
    return (*this)[id].size() / (is_in_port_table(id) ? requests * (*this)[id].slices : 1);
  }

  TensorId add(TensorInfo tensor);
  TensorInfo& operator[](TensorId id) { return tensors.at(id); }
  const TensorInfo& operator[](TensorId id) const { return tensors.at(id); }
  bool is_constant(TensorId id) const { return (*this)[id].role == Role::constant; }
  /// Whether it reads nothing but constants, and no run-time size.
  bool is_constant(const Expr& value) const;
  bool writes_constant(const Kernel& kernel) const;
};

/// A loop that stores `value`, a function of `variables_for(shape)`, in each element of a tensor.
Loop map_loop(TensorId tensor, const Shape& shape, const Expr& value, std::string name);

/// How a matmul or an attention uses its parallel variables. Each list has ids, in order.
struct MatmulAxes {
  std::vector<int> batch, rows, columns, depth;

  explicit MatmulAxes(const Loop& loop);
};

Shape extents_of(const Loop& loop, const std::vector<int>& ids);
inline std::int64_t size_of(const Loop& loop, const std::vector<int>& ids) {
  return element_count(extents_of(loop, ids));
}
/// Sets the variables `ids` to the digits of `place`.
void bind_variables(Indices& variables, const Loop& loop, const std::vector<int>& ids,
                    const Index& place);

/// A load, or zero where a condition fails. Such an operand can be copied without computing.
struct View {
  Expr load;
  Expr condition;
};
std::optional<View> as_view(const Expr& value);

/// Whether a loop is a matmul with enough rows and columns to be computed in tiles. Any other
/// matmul is computed as a plain reduction, in float32.
bool is_tiled_matmul(const Loop& loop);
/// How many elements of a matmul's operands make 16 bytes.
inline std::int64_t chunk_size(const Loop& loop) {
  return static_cast<std::int64_t>(128 / bit_width(loop.operand_types[0]));
}
/// Whether each 16 bytes along a matmul's depth are contiguous and aligned in an operand's tensor.
bool is_copyable(const Loop& loop, std::size_t operand);
/// The same along the columns of the second operand, if tensor cores can take it in that form.
bool is_copyable_by_columns(const Target& target, const Loop& loop);

/// The load that covers the most of a loop's iterations, and so should decide their order. Of a
/// loop that reduces, only its operands count.
std::optional<Expr> principal_load(const Loop& loop,
                                   const std::function<bool(TensorId)>& counts = {});

/// A loop's variables within one of `groups` parts: variable `i` is `base[i]` plus a number below
/// `extents[i]`.
struct GroupBinding {
  Indices base;
  Shape extents;
};
/// Empty if the leading parallel variables do not divide so.
std::optional<GroupBinding> bind_group(const Loop& loop, std::int64_t groups, const Index& group);

std::string print(const Program& program, const Loop& loop);
std::string print(const Program& program);

}  // namespace ortlane::compiler
