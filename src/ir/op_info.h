#pragma once

// What is known of each operator, whatever its inputs are.

#include <optional>
#include <string_view>

#include "ir/graph.h"

namespace ortlane::ir {

class InferenceContext;

/// Sets the shapes and folded elements of a node's outputs.
using ShapeRule = void (*)(InferenceContext&);
using TypeRule = DType (*)(const InferenceContext&, std::size_t output);

enum OpTrait : unsigned {
  kBranches = 1U << 0U,
  kRandom = 1U << 1U,
  kDataDependentShape = 1U << 2U,
  /// ONNX Runtime moves it to the CPU where it only computes shapes.
  kShapeArithmetic = 1U << 3U,
  /// Its CUDA kernel keeps nothing for its last shape. The GPU suite runs each such operator.
  kStateless = 1U << 4U,
  /// Its CUDA kernel computes in device memory that it keeps from run to run, as cuFFT's plans do.
  kKeepsWorkArea = 1U << 5U,
  /// It writes to its cache inputs, whatever its outputs are bound to.
  kWritesToInputs = 1U << 6U,
  /// A matrix multiplication or a convolution, which is what float16 makes faster.
  kMatMulOrConv = 1U << 7U,
  /// It may take all its inputs in float16. On CUDA, such kernels keep their sums in float32.
  kHalfInputs = 1U << 8U,
  /// It may take its first input in float16. The others are shapes, indices or scales.
  kHalfFirstInput = 1U << 9U,
  /// Its results are small, whatever comes in.
  kBoundedResult = 1U << 10U,
  /// Its results may overflow float16, or have to stay exact.
  kUnboundedResult = 1U << 11U,
};

/// The inputs from `first` up to `end`.
struct InputRange {
  std::size_t first = 0;
  std::size_t end = 0;

  bool contains(std::size_t input) const { return input >= first && input < end; }
};

/// The KV caches that an operator updates in place where an output is bound to its input.
struct CachePorts {
  InputRange inputs{};
  std::size_t first_output = 0;
  /// The input that gives the filled length, without which the output is longer than the input.
  std::optional<std::size_t> length_input{};
};

struct OpInfo {
  unsigned traits = 0;
  InputRange host_inputs{};  ///< Its CUDA kernel reads these on the host.
  CachePorts caches{};
  ShapeRule infer_shapes = nullptr;
  TypeRule infer_type = nullptr;

  bool has(OpTrait trait) const { return (traits & trait) != 0; }
};

/// `op` is as in `Node::op`. An unknown operator has no traits and no rules.
const OpInfo& op_info(std::string_view op);
inline bool has_trait(const Node& node, OpTrait trait) { return op_info(node.op).has(trait); }

/// The operators in a list with spaces between. "ms.", "ml." and "nhwc." abbreviate those domains.
std::vector<std::string> operator_names(std::string_view ops);
/// The operators with this trait, in no order.
std::vector<std::string> operators_with(OpTrait trait);

/// Unlike the trait `kRandom`, this is false for a Dropout that does not train.
bool draws_random_numbers(const Node& node);

// The custom operators that run kernels of ours. No file holds one.

/// A domain that ONNX Runtime knows and leaves empty. It would add a new one to a table that other
/// threads' loads read without a lock.
inline constexpr const char* kCustomOpDomain = "com.microsoft.experimental";
/// The attribute that gives the index of the node's kernel among those of its session.
inline constexpr const char* kCustomOpIndex = "index";

/// Its inputs and its one output all have this type, which is float32 or float16.
constexpr const char* custom_op_name(DType dtype) {
  return dtype == DType::float16 ? "OrtlaneKernel16" : "OrtlaneKernel32";
}

/// The same for float32 on the host. Reports show the name, so it says what the one such kernel is.
inline constexpr const char* kHostOp = "OrtlaneKernelForSTFT";

/// The operator of a `Subprogram`. It takes and gives any number of tensors, of any types.
inline constexpr const char* kSubprogramOp = "OrtlaneKernels";

constexpr bool is_our_custom_op(std::string_view name) { return name.starts_with("OrtlaneKernel"); }

}  // namespace ortlane::ir
