#include "ir/op_info.h"

#include <map>

#include "ir/rules/rules.h"

namespace ortlane::ir {
namespace {

struct TraitsEntry {
  std::string_view ops;  ///< As `operator_names` takes them.
  unsigned traits;
  InputRange host_inputs{};
  CachePorts caches{};
};

// An operator is in one row at most. Its rules for shapes and types are in rules/.
constexpr TraitsEntry kTraits[] = {
    {"If Loop Scan SequenceMap ms.BeamSearch ms.GreedySearch ms.WhisperBeamSearch", kBranches},
    {"ms.Sampling", kBranches | kRandom},
    {"Bernoulli Dropout Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike "
     "ms.BiasDropout ms.BitmaskBiasDropout ms.BitmaskDropout",
     kRandom},
    {"Compress NonMaxSuppression NonZero Unique ms.DynamicTimeWarping ms.RemovePadding ms.Unique",
     kDataDependentShape},
    {"Abs Min", kShapeArithmetic | kHalfInputs},
    {"Add Clip Concat Div Max Mul Neg Sub", kShapeArithmetic | kStateless | kHalfInputs},
    {"And Ceil Floor Greater GreaterOrEqual Less LessOrEqual Mod Not Or Reciprocal ReduceMax "
     "ReduceMin ScatterElements ScatterND Size ms.Range",
     kShapeArithmetic},
    {"Cast Equal ReduceSum Shape Sqrt Where", kShapeArithmetic | kStateless},
    {"ConstantOfShape", kShapeArithmetic | kStateless, {0, 1}},
    {"Expand Reshape Split Squeeze Unsqueeze",
     kShapeArithmetic | kStateless | kHalfFirstInput,
     {1, 2}},
    {"Flatten", kShapeArithmetic | kHalfFirstInput},
    {"Gather Identity Transpose", kShapeArithmetic | kStateless | kHalfFirstInput},
    {"Pow", kShapeArithmetic | kStateless | kUnboundedResult},
    {"Range", kShapeArithmetic | kStateless | kUnboundedResult, {0, 3}},
    {"ReduceProd", kShapeArithmetic | kUnboundedResult},
    {"Slice", kShapeArithmetic | kStateless | kHalfFirstInput, {1, 5}},
    {"Tile", kShapeArithmetic | kHalfFirstInput, {1, 2}},
    {"Erf LayerNormalization Sigmoid Softmax Tanh ms.SkipLayerNormalization",
     kStateless | kHalfInputs | kBoundedResult},
    {"Gelu Relu ms.BiasGelu ms.Gelu ms.QuickGelu", kStateless | kHalfInputs},
    {"MatMul", kStateless | kMatMulOrConv},
    {"MemcpyFromHost ReduceMean ms.FusedMatMul", kStateless},
    {"DFT STFT ms.Irfft ms.Rfft", kKeepsWorkArea},
    {"Conv ConvTranspose Gemm", kMatMulOrConv},
    {"AveragePool BatchNormalization Elu GlobalAveragePool GlobalMaxPool HardSwish LeakyRelu "
     "MaxPool PRelu Softplus Sum ms.FastGelu",
     kHalfInputs},
    {"HardSigmoid InstanceNormalization", kHalfInputs | kBoundedResult},
    {"DepthToSpace GatherElements SpaceToDepth", kHalfFirstInput},
    {"Resize", kHalfFirstInput, {1, 4}},
    {"Cos Sin", kBoundedResult},
    {"Cosh DequantizeLinear Exp ReduceSumSquare Sinh ms.DequantizeLinear", kUnboundedResult},
    {"OneHot TopK", 0, {1, 2}},
    {"Pad", 0, {1, 4}},
    {"ms.Attention", kStateless | kMatMulOrConv, {}, {{4, 5}, 1, 6}},
    {"ms.PagedAttention ms.SparsePagedAttention", kWritesToInputs, {}, {{3, 5}, 1}},
    {"TensorScatter", 0, {}, {{0, 1}, 0}},
    {"ms.DecoderMaskedMultiHeadAttention", 0, {}, {{5, 7}, 1, 7}},
    {"ms.DecoderMaskedSelfAttention", 0, {}, {{4, 5}, 1, 6}},
    {"ms.DynamicSparseAttention ms.GroupQueryAttention ms.SparseAttention", 0, {}, {{3, 5}, 1}},
    {"ms.MultiHeadAttention", 0, {}, {{6, 8}, 1, 8}},
};

using OpIndex = std::map<std::string, OpInfo, std::less<>>;

const OpIndex& op_index() {
  // Never destroyed, since another thread may be loading a model while the process exits.
  static const OpIndex* const built = [] {
    auto* index = new OpIndex;
    for (const auto& [ops, traits, host_inputs, caches] : kTraits) {
      for (const auto& name : operator_names(ops)) (*index)[name] = {traits, host_inputs, caches};
    }
    for (const RuleTable table : {elementwise_rules(), indexing_rules(), matmul_rules(),
                                  reduction_rules(), reshaping_rules(), spatial_rules()}) {
      for (const RuleEntry& entry : table) {
        for (const std::string& name : operator_names(entry.ops)) {
          (*index)[name].infer_shapes = entry.shapes;
          (*index)[name].infer_type = entry.type;
        }
      }
    }
    return index;
  }();
  return *built;
}

std::string with_full_domain(std::string_view op) {
  if (op.starts_with("ms.")) return std::string("com.microsoft").append(op.substr(2));
  if (op.starts_with("ml.")) return std::string("ai.onnx.").append(op);
  if (op.starts_with("nhwc.")) return std::string("com.ms.internal.").append(op);
  return std::string(op);
}

}  // namespace

const OpInfo& op_info(std::string_view op) {
  static constexpr OpInfo kUnknown;
  const auto found = op_index().find(op);
  return found == op_index().end() ? kUnknown : found->second;
}

std::vector<std::string> operator_names(std::string_view ops) {
  std::vector<std::string> names;
  for (std::size_t start = 0; start < ops.size();) {
    const std::string_view op = ops.substr(start, ops.find(' ', start) - start);
    names.push_back(with_full_domain(op));
    start += op.size() + 1;
  }
  return names;
}

std::vector<std::string> operators_with(OpTrait trait) {
  std::vector<std::string> names;
  for (const auto& [name, info] : op_index()) {
    if (info.has(trait)) names.push_back(name);
  }
  return names;
}

bool draws_random_numbers(const Node& node) {
  // The third input of a Dropout says whether it trains.
  return has_trait(node, kRandom) && (node.op != "Dropout" || node.input(2));
}

}  // namespace ortlane::ir
