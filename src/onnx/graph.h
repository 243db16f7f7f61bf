#pragma once

// A model's nodes, for reasoning about it. Of its tensors it keeps only shapes and short lists.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ortlane/tensor.h"

namespace ortlane {

struct Structure;

namespace onnx {

/// Enough for the pads of any tensor.
constexpr std::size_t kMaxListedElements = 64;

struct Constant {
  Shape shape;
  bool real = false;  ///< Of a floating-point type.
  /// Empty for a long tensor or a rare type. Only whole numbers have a value.
  std::vector<std::optional<std::int64_t>> elements{};
  DType dtype = DType::undefined;
  /// The least and the greatest element of a short tensor. Both are NaN if any element is.
  std::optional<std::pair<double, double>> range{};
};

struct Graph;

struct Attribute {
  std::string name;
  std::string refers_to;  ///< In a function: the caller's attribute that this one stands for.
  std::string text;
  std::optional<Constant> value;  ///< A number, a list of them, or a tensor.
  std::shared_ptr<const Graph> graph;
};

struct Node {
  std::string name;
  std::string op;                   ///< Such as "Conv", or "com.microsoft.Gelu".
  std::string overload;             ///< Which of the functions of that name it calls.
  std::vector<std::string> inputs;  ///< One that is left out has an empty name.
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
};

struct Graph {
  std::vector<Node> nodes;  ///< Each after those that it reads from.
  std::vector<std::pair<std::string, Constant>> initializers;
  std::vector<std::string> outputs;
};

struct Function {
  std::vector<std::string> inputs;
  std::vector<Attribute> defaults;
  Graph body;
};

struct ModelGraph {
  Graph main;
  std::int64_t opset = 0;  ///< Of the standard operators.
  /// By `Node::op` and `Node::overload`.
  std::map<std::pair<std::string, std::string>, Function> functions;
};

/// Null where the skeleton makes no sense, which ONNX Runtime is left to judge. Throws as
/// `check_expansion` does.
std::shared_ptr<const ModelGraph> read_graph(const Structure& structure);

/// Null if there is none of that name.
const Attribute* find_attribute(const std::vector<Attribute>& attributes, std::string_view name);

/// Such as `the Softmax node "scores"`.
std::string describe(const Node& node);

}  // namespace onnx
}  // namespace ortlane
