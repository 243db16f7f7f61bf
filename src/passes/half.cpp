// Matrix multiplications and convolutions go to float16 unless an operand does not fit. Other nodes
// follow only on the way from one of those to the next, where that saves casts. So what comes
// before the first and after the last, such as shape arithmetic, masks and the final Softmax, stays
// in float32.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "passes/passes.h"

namespace ortlane::passes {
namespace {

/// How a float32 value would fare in float16.
enum class HalfSafety {
  good,
  delicate,  ///< Arithmetic on it stays in float32, but a matmul may round it.
  bad,       ///< It may overflow, or has to be exact.
};

constexpr float kLargestHalf = 65504;
constexpr float kSmallestNormalHalf = 0x1p-14F;

constexpr std::size_t kAttentionBias = 5;  // The mask of com.microsoft.Attention.
constexpr std::size_t kSkipSum = 3;  // The output of SkipLayerNormalization that is not normalised.

bool is_square(const Node& node) { return node.is("Mul") && node.input(0) == node.input(1); }

/// Whether every output has the type of the first, unlike statistics and indices.
bool has_one_output_type(const Node& node) {
  for (std::size_t index = 1; index < node.outputs.size() && !node.is("Split"); ++index) {
    const bool sum = node.is("com.microsoft.SkipLayerNormalization") && index == kSkipSum;
    if (!sum && node.outputs[index]) return false;
  }
  return true;
}

HalfSafety safety_of_magnitude(float abs_max) {
  if (abs_max > kLargestHalf) return HalfSafety::bad;
  return abs_max > 0 && abs_max < kSmallestNormalHalf ? HalfSafety::delicate : HalfSafety::good;
}

bool is_matmul_or_conv(const Node& node) { return has_trait(node, kMatMulOrConv); }

/// The inputs that would become float16 with the node. None if it has no such kernel on CUDA, or
/// loses too much in one.
std::vector<std::size_t> half_operands(const Node& node, std::int64_t opset) {
  std::vector<std::size_t> operands;
  // Before opset 12, CUDA's Clip is for float32 alone.
  if (!has_one_output_type(node) || is_square(node) || (node.is("Clip") && opset < 12)) return {};
  if (node.is("com.microsoft.Attention")) {
    // Its float16 kernels need the bias. A cache is a port, and would be cast whole at every step.
    if (node.input(2) && !node.input(4)) operands = {0, 1, 2, kAttentionBias};
  } else if (is_matmul_or_conv(node) || has_trait(node, kHalfInputs)) {
    operands.resize(node.inputs.size());
    std::iota(operands.begin(), operands.end(), 0);
  } else if (has_trait(node, kHalfFirstInput)) {
    operands = {0};
  } else if (node.is("Pad")) {
    if (safety_of_magnitude(std::abs(node.number("value", 0))) == HalfSafety::good)
      operands = {0, 2};
  } else if (node.is("Where")) {
    operands = {1, 2};
  }
  std::erase_if(operands, [&](std::size_t index) { return !node.input(index); });
  return operands;
}

/// Follows `HalfSafety` through the graph, from the constants and the sensitive operators.
class HalfSafetyTracker {
 public:
  explicit HalfSafetyTracker(const ModelEditor& graph) : graph_(graph) {}

  /// For an initializer, the first call reads the elements.
  HalfSafety of(ValueId value);
  /// For a node that stays in float32.
  void follow(const Node& node);

 private:
  HalfSafety of_result(const Node& node);

  const ModelEditor& graph_;
  std::map<ValueId, HalfSafety> known_;
};

HalfSafety HalfSafetyTracker::of(ValueId value) {
  const auto [found, is_new] = known_.try_emplace(value);
  if (is_new) found->second = safety_of_magnitude(graph_.abs_max(value));
  return found->second;
}

HalfSafety HalfSafetyTracker::of_result(const Node& node) {
  if (has_trait(node, kUnboundedResult) || is_square(node)) return HalfSafety::bad;
  if (node.is("Shape Size")) return HalfSafety::good;
  if (node.is("ConstantOfShape")) {
    const Attribute* stated = node.attribute("value");
    return safety_of_magnitude(stated != nullptr && stated->value ? stated->value->abs_max : 0);
  }
  if (node.is("Cast")) {
    // Float16 skips whole numbers from 2049, so positions and counts need float32.
    const DType from = graph_[node.input(0)].dtype;
    if (from == DType::float32) return of(node.input(0));
    const bool small = from == DType::boolean || from == DType::uint8 || from == DType::int8;
    return small || from == DType::float16 ? HalfSafety::good : HalfSafety::bad;
  }
  const auto operands = half_operands(node, graph_.opset());
  HalfSafety worst = operands.empty() ? HalfSafety::delicate : HalfSafety::good;
  for (std::size_t index = 0; index < node.inputs.size(); ++index) {
    ValueId input = node.inputs[index];
    const bool counts = operands.empty() || std::ranges::count(operands, index) > 0;
    if (!counts || (has_trait(node, kBoundedResult) && (index == 0 || !graph_[input].is_constant)))
      continue;
    // An open side of a Clip is often written as the largest float.
    if (node.is("Clip") && index > 0 && of(input) == HalfSafety::bad) continue;
    worst = std::max(worst, of(input));
  }
  for (const auto& name : node.implicit_inputs) worst = std::max(worst, of(name));
  const bool shrinks = node.is("Log LogSoftmax Reciprocal Sqrt") ||
                       (node.is("Div") && of(node.input(1)) == HalfSafety::bad);
  return shrinks ? HalfSafety::delicate : worst;
}

void HalfSafetyTracker::follow(const Node& node) {
  // What an index or a condition was made from says nothing of the numbers that it picks.
  const DType dtype = graph_[node.output()].dtype;
  if (dtype != DType::float32 && dtype != DType::undefined) return;
  const HalfSafety safety = of_result(node);
  for (const auto& output : node.outputs) {
    if (output) known_[output] = safety;
  }
  if (node.is("com.microsoft.SkipLayerNormalization") && node.output(kSkipSum)) {
    known_[node.output(kSkipSum)] = std::max(of(node.input(0)), of(node.input(1)));
  }
}

// A masked score is this far down, which leaves room to add to it.
constexpr float kLowestHalfMask = -32768;

Attributes cast_to(DType dtype) { return {integer_attribute("to", static_cast<int>(dtype))}; }

std::set<ValueId> find_values_before_matmuls(const ModelEditor& graph) {
  std::set<ValueId> values;
  const auto is_found = [&](ValueId name) { return values.contains(name); };
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (node->is("Shape Size")) continue;
    if (!is_matmul_or_conv(*node) && std::ranges::none_of(node->outputs, is_found)) continue;
    values.insert(node->inputs.begin(), node->inputs.end());
    values.erase(ValueId{});
  }
  return values;
}

class HalfConverter {
 public:
  explicit HalfConverter(ModelEditor& graph)
      : graph_(graph), safety_(graph), before_matmuls_(find_values_before_matmuls(graph)) {}

  bool replace(const Node& node) {
    if (node.is("Shape Size") && computed_in_half_.contains(node.input(0))) {
      Node copy = node;
      copy.inputs[0] = halves_.at(node.input(0));
      graph_.add(std::move(copy));
      return true;
    }
    const auto operands = half_operands(node, graph_.opset());
    if (is_matmul_or_conv(node) ? suits_matmul(node, operands) : suits_follower(node, operands)) {
      convert(node, operands);
      return true;
    }
    safety_.follow(node);
    return false;
  }

 private:
  using Operands = std::vector<std::size_t>;

  static bool is_mask(const Node& node, std::size_t index) {
    return node.is("com.microsoft.Attention") && index == kAttentionBias;
  }

  bool suits_matmul(const Node& node, const Operands& operands) {
    const auto is_float = [&](std::size_t index) {
      return graph_[node.input(index)].dtype == DType::float32;
    };
    const auto suits = [&](std::size_t index) {
      ValueId name = node.input(index);
      // Weights that are all tiny would vanish. A bias may.
      const bool weight = index < 2 && graph_[name].is_constant;
      return is_mask(node, index) ||
             safety_.of(name) <= (weight ? HalfSafety::good : HalfSafety::delicate);
    };
    return std::ranges::any_of(operands, is_float) && std::ranges::all_of(operands, suits);
  }

  bool reaches_softmax(ValueId value) const {
    return std::ranges::any_of(graph_.uses(value), [&](const Node* reader) {
      return reader->is("Softmax") ||
             (reader->is("Reshape Flatten Transpose Squeeze Unsqueeze Identity Max") &&
              reaches_softmax(reader->output()));
    });
  }

  bool suits_follower(const Node& node, const Operands& operands) {
    const auto is_half = [&](std::size_t index) {
      return computed_in_half_.contains(node.input(index));
    };
    const auto leads_on = [&](const auto& name) { return before_matmuls_.contains(name); };
    if (std::ranges::none_of(operands, is_half) || std::ranges::none_of(node.outputs, leads_on)) {
      return false;
    }
    // What is added to scores may be a mask that the caller fills with the lowest float.
    const bool masks = reaches_softmax(node.output());
    return std::ranges::all_of(operands, [&](std::size_t index) {
      ValueId name = node.input(index);
      return is_half(index) ||
             (safety_.of(name) == HalfSafety::good && (!masks || graph_[name].is_constant));
    });
  }

  ValueId half_of(ValueId value, bool mask) {
    ValueId& half =
        mask && !computed_in_half_.contains(value) ? half_masks_[value] : halves_[value];
    if (half) return half;
    const ValueId from =
        mask ? graph_.compute("Max", {value, graph_.filled(DType::float32, {}, kLowestHalfMask)})
             : value;
    half = graph_.compute("Cast", {from}, cast_to(DType::float16));
    return half;
  }

  /// Each output is also cast back under its old name. That cast stays only if something reads it.
  void convert(const Node& node, const Operands& operands) {
    Node copy = node;
    for (const std::size_t index : operands) {
      copy.inputs[index] = half_of(node.inputs[index], is_mask(node, index));
    }
    for (auto& output : copy.outputs) {
      if (!output) continue;
      computed_in_half_.insert(output);
      output = halves_[output] = graph_.new_value();
    }
    graph_.add(std::move(copy));
    for (const auto& output : node.outputs) {
      if (!output) continue;
      graph_.define({output}, "Cast", {halves_.at(output)}, cast_to(DType::float32));
    }
  }

  ModelEditor& graph_;
  HalfSafetyTracker safety_;
  std::set<ValueId> before_matmuls_;
  std::set<ValueId> computed_in_half_;  ///< The float32 values that are now computed in float16.
  std::map<ValueId, ValueId> halves_;   ///< Their float16 forms, and those made by a cast.
  std::map<ValueId, ValueId> half_masks_;
};

}  // namespace

int convert_to_half(ModelEditor& graph) {
  HalfConverter converter(graph);
  graph.rewrite_nodes([&](const Node& node) { return converter.replace(node); });
  return static_cast<int>(std::ranges::count_if(graph.nodes(), [&](const Node& node) {
    return is_matmul_or_conv(node) && graph[node.output()].dtype == DType::float16;
  }));
}

}  // namespace ortlane::passes
