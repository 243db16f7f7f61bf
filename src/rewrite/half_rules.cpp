#include "rewrite/half_rules.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "rewrite/literal.h"

namespace ortlane::rewrite {
namespace {

constexpr float kLargestHalf = 65504;
constexpr float kSmallestNormalHalf = 0x1p-14F;

// The CUDA kernels of the normalisations, pools and Softmax keep their sums in float32.
constexpr std::string_view kHalfThroughout =
    "Abs Add AveragePool BatchNormalization Clip Concat Div Elu Erf Gelu GlobalAveragePool "
    "GlobalMaxPool HardSigmoid HardSwish InstanceNormalization LayerNormalization LeakyRelu Max "
    "MaxPool Min Mul Neg PRelu Relu Sigmoid Softmax Softplus Sub Sum Tanh "
    "com.microsoft.BiasGelu com.microsoft.FastGelu com.microsoft.Gelu com.microsoft.QuickGelu "
    "com.microsoft.SkipLayerNormalization";

// Their other inputs are shapes, indices or scales.
constexpr std::string_view kHalfInFirstInput =
    "DepthToSpace Expand Flatten Gather GatherElements Identity Reshape Resize Slice SpaceToDepth "
    "Split Squeeze Tile Transpose Unsqueeze";

// Their results are small, whatever comes in.
constexpr std::string_view kBounded =
    "Cos Erf HardSigmoid InstanceNormalization LayerNormalization Sigmoid Sin Softmax Tanh "
    "com.microsoft.SkipLayerNormalization";

// Rounding what has been dequantised would also undo ONNX Runtime's quantised kernels.
constexpr std::string_view kUnbounded =
    "Cosh DequantizeLinear Exp Pow Range ReduceProd ReduceSumSquare Sinh "
    "com.microsoft.DequantizeLinear";

constexpr std::size_t kSkipSum = 3;  // The output of SkipLayerNormalization that is not normalised.

bool is_square(const Node& node) { return node.is("Mul") && node.input(0) == node.input(1); }

/// Whether every output has the type of the first, unlike statistics and indices.
bool has_one_output_type(const Node& node) {
  for (std::size_t index = 1; index < node.outputs.size() && !node.is("Split"); ++index) {
    const bool sum = node.is("com.microsoft.SkipLayerNormalization") && index == kSkipSum;
    if (!sum && !node.outputs[index].empty()) return false;
  }
  return true;
}

Fit fit_of_peak(float peak) {
  if (peak > kLargestHalf) return Fit::bad;
  return peak > 0 && peak < kSmallestNormalHalf ? Fit::delicate : Fit::good;
}

}  // namespace

bool is_product(const Node& node) {
  return node.is("Conv ConvTranspose Gemm MatMul com.microsoft.Attention");
}

std::vector<std::size_t> half_operands(const Node& node, std::int64_t opset) {
  std::vector<std::size_t> operands;
  // Before opset 12, CUDA's Clip is for float32 alone.
  if (!has_one_output_type(node) || is_square(node) || (node.is("Clip") && opset < 12)) return {};
  if (node.is("com.microsoft.Attention")) {
    // Its float16 kernels need the bias. A cache is a port, and would be cast whole at every step.
    if (!node.input(2).empty() && node.input(4).empty()) operands = {0, 1, 2, kAttentionBias};
  } else if (is_product(node) || node.is(kHalfThroughout)) {
    operands.resize(node.inputs.size());
    std::iota(operands.begin(), operands.end(), 0);
  } else if (node.is(kHalfInFirstInput)) {
    operands = {0};
  } else if (node.is("Pad")) {
    if (fit_of_peak(std::abs(node.real("value", 0))) == Fit::good) operands = {0, 2};
  } else if (node.is("Where")) {
    operands = {1, 2};
  }
  std::erase_if(operands, [&](std::size_t index) { return node.input(index).empty(); });
  return operands;
}

Fit Fits::of(const std::string& value) {
  const auto [found, is_new] = known_.try_emplace(value);
  if (is_new) found->second = fit_of_peak(graph_.peak(value));
  return found->second;
}

Fit Fits::of_result(const Node& node) {
  if (node.is(kUnbounded) || is_square(node)) return Fit::bad;
  if (node.is("Shape Size")) return Fit::good;
  if (node.is("ConstantOfShape")) return fit_of_peak(read_literal(node.tensor("value")).peak);
  if (node.is("Cast")) {
    // Float16 skips whole numbers from 2049, so positions and counts need float32.
    const DType from = graph_[node.input(0)].dtype;
    if (from == DType::float32) return of(node.input(0));
    const bool small = from == DType::boolean || from == DType::uint8 || from == DType::int8;
    return small || from == DType::float16 ? Fit::good : Fit::bad;
  }
  const auto operands = half_operands(node, graph_.opset());
  Fit worst = operands.empty() ? Fit::delicate : Fit::good;
  for (std::size_t index = 0; index < node.inputs.size(); ++index) {
    const std::string& input = node.inputs[index];
    const bool counts = operands.empty() || std::ranges::count(operands, index) > 0;
    if (!counts || (node.is(kBounded) && (index == 0 || !graph_[input].constant))) continue;
    // An open side of a Clip is often written as the largest float.
    if (node.is("Clip") && index > 0 && of(input) == Fit::bad) continue;
    worst = std::max(worst, of(input));
  }
  for (const auto& name : node.captured) worst = std::max(worst, of(name));
  const bool shrinks = node.is("Log LogSoftmax Reciprocal Sqrt") ||
                       (node.is("Div") && of(node.input(1)) == Fit::bad);
  return shrinks ? Fit::delicate : worst;
}

void Fits::follow(const Node& node) {
  // What an index or a condition was made from says nothing of the numbers that it picks.
  const DType dtype = graph_[node.output()].dtype;
  if (dtype != DType::float32 && dtype != DType::undefined) return;
  const Fit fit = of_result(node);
  for (const auto& output : node.outputs) {
    if (!output.empty()) known_[output] = fit;
  }
  if (node.is("com.microsoft.SkipLayerNormalization") && !node.output(kSkipSum).empty()) {
    known_[node.output(kSkipSum)] = std::max(of(node.input(0)), of(node.input(1)));
  }
}

}  // namespace ortlane::rewrite
