#include "onnx/capture_rules.h"

#include <algorithm>
#include <array>

#include "core/text.h"
#include "onnx/in_place.h"
#include "onnx/own_nodes.h"

namespace ortlane {
namespace {

using namespace std::string_view_literals;

constexpr std::array kBranching{
    "If"sv,         "Loop"sv,         "Scan"sv,     "SequenceMap"sv,
    "BeamSearch"sv, "GreedySearch"sv, "Sampling"sv, "WhisperBeamSearch"sv};

constexpr std::array kRandom{"Bernoulli"sv,        "BiasDropout"sv,      "BitmaskBiasDropout"sv,
                             "BitmaskDropout"sv,   "Dropout"sv,          "Multinomial"sv,
                             "RandomNormal"sv,     "RandomNormalLike"sv, "RandomUniform"sv,
                             "RandomUniformLike"sv};

constexpr std::array kDataDependent{"Compress"sv, "DynamicTimeWarping"sv, "NonMaxSuppression"sv,
                                    "NonZero"sv,  "RemovePadding"sv,      "Unique"sv};

constexpr std::array kFourierTransforms{"DFT"sv, "Irfft"sv, "Rfft"sv, "STFT"sv};

constexpr std::array kKnownDomains{""sv, "ai.onnx"sv, "ai.onnx.ml"sv, "com.microsoft"sv,
                                   "com.ms.internal.nhwc"sv};

// What ONNX Runtime moves to the CPU to work out shapes. Should one of these read a device tensor
// after all, the capture fails or shows the download.
constexpr std::array kShapeArithmetic{"Abs"sv,
                                      "Add"sv,
                                      "And"sv,
                                      "Cast"sv,
                                      "Ceil"sv,
                                      "Clip"sv,
                                      "Concat"sv,
                                      "ConstantOfShape"sv,
                                      "Div"sv,
                                      "Equal"sv,
                                      "Expand"sv,
                                      "Flatten"sv,
                                      "Floor"sv,
                                      "Gather"sv,
                                      "Greater"sv,
                                      "GreaterOrEqual"sv,
                                      "Identity"sv,
                                      "Less"sv,
                                      "LessOrEqual"sv,
                                      "Max"sv,
                                      "Min"sv,
                                      "Mod"sv,
                                      "Mul"sv,
                                      "Neg"sv,
                                      "Not"sv,
                                      "Or"sv,
                                      "Pow"sv,
                                      "Range"sv,
                                      "Reciprocal"sv,
                                      "ReduceMax"sv,
                                      "ReduceMin"sv,
                                      "ReduceProd"sv,
                                      "ReduceSum"sv,
                                      "Reshape"sv,
                                      "ScatterElements"sv,
                                      "ScatterND"sv,
                                      "Shape"sv,
                                      "Size"sv,
                                      "Slice"sv,
                                      "Split"sv,
                                      "Sqrt"sv,
                                      "Squeeze"sv,
                                      "Sub"sv,
                                      "Tile"sv,
                                      "Transpose"sv,
                                      "Unsqueeze"sv,
                                      "Where"sv};

constexpr std::array kStateless{"Add"sv,
                                "Cast"sv,
                                "Clip"sv,
                                "Concat"sv,
                                "ConstantOfShape"sv,
                                "Div"sv,
                                "Equal"sv,
                                "Erf"sv,
                                "Expand"sv,
                                "Gather"sv,
                                "Gelu"sv,
                                "Identity"sv,
                                "LayerNormalization"sv,
                                "MatMul"sv,
                                "Max"sv,
                                "Mul"sv,
                                "Neg"sv,
                                "Pow"sv,
                                "Range"sv,
                                "ReduceMean"sv,
                                "ReduceSum"sv,
                                "Relu"sv,
                                "Reshape"sv,
                                "Shape"sv,
                                "Sigmoid"sv,
                                "Slice"sv,
                                "Softmax"sv,
                                "Split"sv,
                                "Sqrt"sv,
                                "Squeeze"sv,
                                "Sub"sv,
                                "Tanh"sv,
                                "Transpose"sv,
                                "Unsqueeze"sv,
                                "Where"sv};

// What the optimiser makes of those.
constexpr std::array kStatelessFusions{"BiasGelu"sv,  "FusedMatMul"sv,
                                       "Gelu"sv,      "MemcpyFromHost"sv,
                                       "QuickGelu"sv, "SkipLayerNormalization"sv};

// The releases on which the GPU suite has run with that list.
constexpr std::array kTestedVersions{"1.31."sv, "1.32."sv};

bool contains(std::span<const std::string_view> list, std::string_view item) {
  return std::ranges::find(list, item) != list.end();
}

}  // namespace

std::string describe(const PlacedNode& node) {
  if (node.name.empty()) return format("an unnamed {} node", printable(node.op));
  return format("the {} node {}", printable(node.op), quote(node.name));
}

std::optional<Objection> objection_to(const PlacedNode& node) {
  if (onnx::is_own_operator(node.op)) return std::nullopt;
  if (!contains(kKnownDomains, node.domain)) {
    return Objection{"is a custom operator, which may do anything",
                     "Move it into a model of its own, in a pipeline."};
  }
  if (contains(kBranching, node.op)) {
    return Objection{"branches, and a graph would freeze one path",
                     "If an input or a size decides it, fix that with constants or dimensions. "
                     "Else export the model without the branch, or with the loop unrolled."};
  }
  if (contains(kRandom, node.op)) {
    return Objection{"draws random numbers, which a graph would repeat",
                     "Export the model for inference, or feed the numbers as an input."};
  }
  if (contains(kDataDependent, node.op)) {
    return Objection{"has an output whose shape depends on the data",
                     "Use a mask or TopK instead, or cut the model before it and join the parts "
                     "in a pipeline."};
  }
  if (onnx::writes_to_inputs(node.op)) {
    return Objection{"writes to its inputs, of which a graph has only copies",
                     "Export the model with GroupQueryAttention."};
  }
  if (node.on_host && !is_shape_arithmetic(node.op)) return kHostNode;
  return std::nullopt;
}

bool is_shape_arithmetic(std::string_view op) { return contains(kShapeArithmetic, op); }

std::string find_capture_blocker(std::span<const PlacedNode> nodes) {
  if (std::ranges::all_of(nodes, &PlacedNode::on_host)) return "none of its nodes runs on the GPU";
  for (const auto& node : nodes) {
    if (const auto found = objection_to(node))
      return format("{} {}", describe(node), found->reason);
  }
  const auto download = std::ranges::find(nodes, "MemcpyToHost", &PlacedNode::op);
  if (download == nodes.end()) return {};
  return format("the node {} hands data to the host in the middle of the run",
                quote(download->name));
}

bool is_random(std::string_view op) { return contains(kRandom, op) || op == "Sampling"; }

bool graphs_survive_other_shapes(std::span<const PlacedNode> nodes,
                                 std::string_view runtime_version) {
  const auto tested = [&](std::string_view prefix) { return runtime_version.starts_with(prefix); };
  return std::ranges::any_of(kTestedVersions, tested) &&
         std::ranges::all_of(nodes, [](const PlacedNode& node) {
           return node.on_host || contains(kStateless, node.op) || onnx::is_own_operator(node.op) ||
                  contains(kStatelessFusions, node.op) ||
                  (node.op == "Attention" && node.domain == "com.microsoft");
         });
}

bool graphs_need_their_thread(std::span<const PlacedNode> nodes) {
  return std::ranges::any_of(
      nodes, [](const PlacedNode& node) { return node.op.find("Attention") != std::string::npos; });
}

bool keeps_work_area(std::span<const PlacedNode> nodes) {
  return std::ranges::any_of(nodes, [](const PlacedNode& node) {
    return !node.on_host && contains(kFourierTransforms, node.op);
  });
}

bool needs_single_session(std::span<const PlacedNode> nodes) {
  return std::ranges::any_of(nodes, [](const PlacedNode& node) {
    const bool is_custom = !contains(kKnownDomains, node.domain) && !onnx::is_own_operator(node.op);
    return is_custom || is_random(node.op) || (node.on_host && !is_shape_arithmetic(node.op));
  });
}

std::span<const std::string_view> stateless_operators() { return kStateless; }

}  // namespace ortlane
