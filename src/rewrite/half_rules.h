#pragma once

// Which operators may compute in float16, and which values may be held in it.

#include <cstdint>
#include <string>
#include <unordered_map>

#include "rewrite/graph.h"

namespace ortlane::rewrite {

/// A matrix product or convolution, which is what float16 makes faster.
bool is_product(const Node& node);

/// The inputs that would become float16 with the node. None if it has no such kernel on CUDA, or
/// loses too much in it.
std::vector<std::size_t> half_operands(const Node& node, std::int64_t opset);

/// Where com.microsoft.Attention takes its mask.
constexpr std::size_t kAttentionBias = 5;

/// How a float32 value would fare in float16.
enum class Fit {
  good,
  delicate,  ///< Arithmetic on it stays in float32, but a product may round it.
  bad,       ///< It may overflow, or has to be exact.
};

/// Follows that through the graph, from the constants and the sensitive operators.
class Fits {
 public:
  explicit Fits(const Graph& graph) : graph_(graph) {}

  /// For an initializer, the first call reads it.
  Fit of(const std::string& value);
  /// For a node that stays in float32.
  void follow(const Node& node);

 private:
  Fit of_result(const Node& node);

  const Graph& graph_;
  std::unordered_map<std::string, Fit> known_;
};

}  // namespace ortlane::rewrite
