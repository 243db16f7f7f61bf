#pragma once

#include <functional>

#include "core/non_copyable.h"
#include "ir/inference.h"

namespace ortlane::ir {

/// Changes the main block of a graph, and keeps its types, producers and uses up to date.
///
/// A pass only adds nodes that define an old value anew. Whatever that leaves unread is then
/// removed, so no pass can take away a value that something else needs.
class Editor : NonCopyable {
 public:
  /// Verifies the graph, turns Constant nodes into initializers, bypasses Identity nodes and infers
  /// the types. `dimensions` is the option of that name. Throws `invalid_model`.
  explicit Editor(Graph graph, const std::map<std::string, std::int64_t>& dimensions = {});

  const Graph& graph() const { return graph_; }
  std::int64_t opset() const { return graph_.opset; }
  const std::list<Node>& nodes() const { return graph_.main.nodes; }
  std::string print() const { return ir::print(graph_, types_); }

  const ValueInfo& operator[](ValueId id) const { return types_[id]; }
  /// A list of integers that is an attribute in old opsets and an input in new ones.
  std::optional<Integers> integers_of(const Node& node, std::string_view attribute,
                                      std::size_t input) const;
  /// The node that defines a value, if its operator is among `ops`.
  const Node* producer(ValueId id, std::string_view ops) const;
  /// During `rewrite_nodes`, these are the uses from before it began.
  const std::vector<const Node*>& uses(ValueId id) const { return graph_[id].uses; }
  /// Whether one node reads the value, once, and the value is no output.
  bool has_single_use(ValueId id) const { return uses(id).size() == 1 && !graph_[id].is_output; }

  /// Offers each node in order to `replace`, which returns whether it has added others in the
  /// node's place. A node whose first output has been defined anew by then is removed. Returns how
  /// many nodes were replaced.
  int rewrite_nodes(const std::function<bool(const Node&)>& replace);

  // The remaining functions are for `replace` to call.

  void add(Node node);
  /// Adds a node with a generated name, and returns it.
  Node& define(ValueIds outputs, const std::string& op, ValueIds inputs,
               Attributes attributes = {});
  /// Adds a node with one new output, and returns that output.
  ValueId compute(const std::string& op, ValueIds inputs, Attributes attributes = {});
  ValueId constant(Constant constant);
  ValueId integers(const Integers& values);
  ValueId filled(DType dtype, const Shape& shape, float value) {
    return constant(Constant::filled(dtype, shape, value));
  }
  ValueId new_value() { return graph_.add_value(); }

 private:
  Graph graph_;
  ShapeInference types_;
  std::list<Node>::iterator position_;  ///< New nodes go before this one.
};

}  // namespace ortlane::ir
