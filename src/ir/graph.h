#pragma once

// The one representation of a model's graph. onnx/graph_io.h reads and writes it.

#include <compare>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ortlane/port.h"
#include "ortlane/tensor.h"

namespace ortlane::ir {

/// The elements of a tensor are parsed and folded up to this count, which suits any tensor's pads.
constexpr std::size_t kMaxListedElements = 64;

using Integers = std::vector<std::int64_t>;

/// A value's index in `Graph::values`. The default stands for an input or output that is left out.
struct ValueId {
  std::uint32_t index = 0;

  explicit operator bool() const { return index != 0; }
  auto operator<=>(const ValueId&) const = default;
};

using ValueIds = std::vector<ValueId>;

/// Protobuf fields that export copies unchanged, as offsets and sizes in the imported bytes.
using SourceFields = std::vector<std::pair<std::size_t, std::size_t>>;

/// A tensor that the model holds. To change one, replace it whole.
struct Constant {
  DType dtype = DType::undefined;
  Shape shape{};
  Integers integers{};           ///< The elements of a short tensor of int32, int64 or bool.
  std::vector<double> floats{};  ///< The elements of a short tensor of floats.
  float abs_max = 0;             ///< The largest magnitude in float32 data. NaN counts as infinite.

  // The data is in one of the next three places.
  Tensor tensor{};                      ///< On the host, for a constant that was not imported.
  std::optional<std::size_t> weight{};  ///< An index in `Structure::weights`.
  SourceFields source{};
  bool is_sparse = false;

  static Constant of(Tensor tensor);
  static Constant of_integers(const Shape& shape, const Integers& values);
  /// `dtype` is float32 or float16.
  static Constant filled(DType dtype, const Shape& shape, float value);
};

struct Block;

struct Attribute {
  /// With the numbers of onnx.proto. The data of any other kind stays in `source`.
  enum class Kind { none, float32, integer, text, tensor, block, floats, integers, blocks = 10 };

  std::string name{};
  Kind kind = Kind::none;
  std::optional<Constant> value{};  ///< A number, a list of numbers, or a tensor.
  std::string text{};               ///< A very long one stays in `source`.
  std::list<Block> blocks{};        ///< Clang takes no vector of an incomplete type here.
  std::string refers_to{};  ///< In a function: the caller's attribute that this one stands for.
  SourceFields source{};
};

using Attributes = std::vector<Attribute>;

Attribute integer_attribute(std::string name, std::int64_t value);
Attribute integers_attribute(std::string name, const Integers& values);
Attribute float_attribute(std::string name, double value);
/// Null if there is none of that name.
const Attribute* find_attribute(const Attributes& attributes, std::string_view name);

struct Node {
  std::string name{};
  std::string op{};  ///< With its domain, such as "Conv" or "com.microsoft.Gelu".
  std::string domain{};
  std::string overload{};  ///< Which of the functions named `op` it calls.
  ValueIds inputs{};
  ValueIds outputs{};
  ValueIds implicit_inputs{};  ///< The values of enclosing blocks that the node's blocks read.
  Attributes attributes{};
  SourceFields source{};

  ValueId input(std::size_t at) const { return at < inputs.size() ? inputs[at] : ValueId{}; }
  ValueId output(std::size_t at = 0) const { return at < outputs.size() ? outputs[at] : ValueId{}; }
  /// Whether `op` is among `ops`, which has spaces between the names.
  bool is(std::string_view ops) const;
  bool has_blocks() const;

  const Attribute* attribute(std::string_view key) const { return find_attribute(attributes, key); }
  std::int64_t integer(std::string_view key, std::int64_t fallback) const;
  float number(std::string_view key, float fallback) const;
  /// Empty if the attribute is missing, or longer than `kMaxListedElements`.
  std::optional<Integers> integers(std::string_view key) const;
  std::string_view text(std::string_view key, std::string_view fallback = {}) const;
};

/// An input or output of a block. Only an input's type is parsed.
struct Declaration {
  ValueId value{};
  DType dtype = DType::undefined;
  std::optional<std::vector<Dimension>> shape{};
  SourceFields source{};
};

/// The main graph, a subgraph, or the body of a function.
struct Block {
  std::vector<Declaration> inputs{};
  ValueIds initializers{};
  std::list<Node> nodes{};  ///< Each comes after the nodes whose outputs it reads.
  std::vector<Declaration> outputs{};
  /// Types for export, of values whose producer ONNX Runtime cannot infer them for.
  std::vector<Declaration> annotations{};
  SourceFields source{};
};

struct Function {
  std::string domain{};
  Attributes defaults{};
  Block body{};
};

/// A tensor, sequence or map that is defined once. `ShapeInference` gives its type and shape.
struct Value {
  std::string name{};
  std::optional<Constant> initializer{};

  // `sort_and_link` sets these for the values of the main block.
  const Node* producer = nullptr;
  std::vector<const Node*> uses{};  ///< A node is listed once for each of its reads.
  bool is_output = false;
};

struct Graph {
  Graph() = default;
  /// Values point to nodes, so a graph cannot be copied.
  Graph(Graph&&) noexcept = default;
  Graph& operator=(Graph&&) noexcept = default;

  std::deque<Value> values{1};  ///< Of every block. Blocks that reuse a name have distinct values.
  Block main;
  /// By `Node::op` and `Node::overload`.
  std::map<std::pair<std::string, std::string>, Function> functions;
  std::int64_t opset = 0;  ///< Of the standard operators.
  /// Whether a call may override an initializer that is also an input.
  bool has_overridable_initializers = false;
  std::string name_prefix;  ///< For new values and nodes. No imported name starts with it.
  SourceFields source;

  Value& operator[](ValueId id) { return values[id.index]; }
  const Value& operator[](ValueId id) const { return values[id.index]; }
  /// Without a name, the value gets a new one.
  ValueId add_value(std::string name = {});
  /// The input, initializer or node output of the main block that has this name, if there is one.
  ValueId find(std::string_view name) const;
};

/// Every `Graph::name_prefix` starts with it.
constexpr std::string_view kGeneratedNameStem = "ortlane";

bool is_standard_domain(std::string_view domain);
/// The form of `Node::op`.
std::string qualified_op(std::string_view domain, std::string_view name);

/// Calls `action` with each node of the block and of the blocks inside it.
template <class Action>
void for_each_node(const Block& block, const Action& action) {
  for (const Node& node : block.nodes) {
    action(node);
    for (const Attribute& attribute : node.attributes) {
      for (const Block& inner : attribute.blocks) for_each_node(inner, action);
    }
  }
}

/// The same for the main block and every function.
template <class Action>
void for_each_node(const Graph& graph, const Action& action) {
  for_each_node(graph.main, action);
  for (const auto& [name, function] : graph.functions) for_each_node(function.body, action);
}

/// Sorts the nodes topologically, keeping their order where it is valid. A cycle throws
/// `invalid_model`.
void sort_nodes(Block& block);
/// Sorts the main block, and sets the producer and the uses of its values.
void sort_and_link(Graph& graph);
/// The same, after which the nodes and initializers that no output needs are removed.
void sort_and_dce(Graph& graph);

/// Throws `invalid_model` unless each value of the main block and its subgraphs is defined once,
/// before it is read, and the main block's values know their producers and uses.
void verify(const Graph& graph);

/// Such as `the Softmax node "scores"`.
std::string describe(const Graph& graph, const Node& node);

/// Why a node or a port stands in the way of capture, batching or padding.
struct Diagnostic {
  std::string subject{};  ///< Such as `the NonZero node "finder"`.
  std::string reason{};   ///< Worded to follow `subject`.
  std::string remedy{};
  std::string node{};  ///< The node's own name, if the subject is a node.
  std::string op{};
  std::size_t order = 0;  ///< How many nodes the analysis had passed.

  std::string text() const { return subject + ' ' + reason; }
};

}  // namespace ortlane::ir
