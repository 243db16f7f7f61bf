// Products go to float16 unless an operand does not fit. Other nodes follow them only on the way
// from one product to another, where that saves casts. So what comes before the first product and
// after the last, such as shape arithmetic, masks and the final Softmax, stays in float32.

#include <algorithm>
#include <set>

#include "rewrite/half_rules.h"
#include "rewrite/passes.h"

namespace ortlane::rewrite {
namespace {

// A masked score is this far down, which leaves room to add to it.
constexpr float kLowestHalfMask = -32768;

std::string cast_to(DType dtype) { return integer_attribute("to", static_cast<int>(dtype)); }

std::set<std::string> find_values_before_products(const Graph& graph) {
  std::set<std::string> values;
  const auto is_found = [&](const std::string& name) { return values.contains(name); };
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (node->is("Shape Size")) continue;
    if (!is_product(*node) && std::ranges::none_of(node->outputs, is_found)) continue;
    values.insert(node->inputs.begin(), node->inputs.end());
    values.erase("");
  }
  return values;
}

class HalfConverter {
 public:
  explicit HalfConverter(Graph& graph)
      : graph_(graph), fits_(graph), before_products_(find_values_before_products(graph)) {}

  bool replace(const Node& node) {
    if (node.is("Shape Size") && born_half_.contains(node.input(0))) {
      Node copy = node;
      copy.inputs[0] = halves_.at(node.input(0));
      graph_.add(std::move(copy));
      return true;
    }
    const auto operands = half_operands(node, graph_.opset());
    if (is_product(node) ? suits_product(node, operands) : suits_follower(node, operands)) {
      convert(node, operands);
      return true;
    }
    fits_.follow(node);
    return false;
  }

 private:
  using Operands = std::vector<std::size_t>;

  static bool is_mask(const Node& node, std::size_t index) {
    return node.is("com.microsoft.Attention") && index == kAttentionBias;
  }

  bool suits_product(const Node& node, const Operands& operands) {
    const auto is_float = [&](std::size_t index) {
      return graph_[node.input(index)].dtype == DType::float32;
    };
    const auto suits = [&](std::size_t index) {
      const std::string& name = node.input(index);
      // Weights that are all tiny would vanish. A bias may.
      const bool weight = index < 2 && graph_[name].constant;
      return is_mask(node, index) || fits_.of(name) <= (weight ? Fit::good : Fit::delicate);
    };
    return std::ranges::any_of(operands, is_float) && std::ranges::all_of(operands, suits);
  }

  bool reaches_softmax(const std::string& value) const {
    return std::ranges::any_of(graph_.readers(value), [&](const Node* reader) {
      return reader->is("Softmax") ||
             (reader->is("Reshape Flatten Transpose Squeeze Unsqueeze Identity Max") &&
              reaches_softmax(reader->output()));
    });
  }

  bool suits_follower(const Node& node, const Operands& operands) {
    const auto is_half = [&](std::size_t index) { return born_half_.contains(node.input(index)); };
    const auto leads_on = [&](const auto& name) { return before_products_.contains(name); };
    if (std::ranges::none_of(operands, is_half) || std::ranges::none_of(node.outputs, leads_on)) {
      return false;
    }
    // What is added to scores may be a mask that the caller fills with the lowest float.
    const bool masks = reaches_softmax(node.output());
    return std::ranges::all_of(operands, [&](std::size_t index) {
      const std::string& name = node.input(index);
      return is_half(index) || (fits_.of(name) == Fit::good && (!masks || graph_[name].constant));
    });
  }

  const std::string& half_of(const std::string& value, bool mask) {
    std::string& half = mask && !born_half_.contains(value) ? half_masks_[value] : halves_[value];
    if (!half.empty()) return half;
    const std::string from =
        mask ? graph_.compute("Max", {value, graph_.real(DType::float32, {}, kLowestHalfMask)})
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
      if (output.empty()) continue;
      born_half_.insert(output);
      output = halves_[output] = graph_.new_name();
    }
    graph_.add(std::move(copy));
    for (const auto& output : node.outputs) {
      if (output.empty()) continue;
      graph_.define({output}, "Cast", {halves_.at(output)}, cast_to(DType::float32));
    }
  }

  Graph& graph_;
  Fits fits_;
  std::set<std::string> before_products_;
  std::set<std::string> born_half_;  ///< The float32 values that are now computed in float16.
  std::map<std::string, std::string> halves_;  ///< Their float16 forms, and those made by a cast.
  std::map<std::string, std::string> half_masks_;
};

}  // namespace

bool convert_to_half(Graph& graph) {
  HalfConverter converter(graph);
  graph.sweep([&](const Node& node) { return converter.replace(node); });
  return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    return is_product(node) && graph[node.output()].dtype == DType::float16;
  });
}

}  // namespace ortlane::rewrite
