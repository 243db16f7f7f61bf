#include "ir/editor.h"

namespace ortlane::ir {
namespace {

/// Empty for another operator, and for the rare forms of Constant.
std::optional<Constant> value_of_constant(const Node& node) {
  if (node.op != "Constant" || node.attributes.size() != 1 || !node.output()) return std::nullopt;
  const Attribute& stated = node.attributes.front();
  if (!stated.value || stated.kind == Attribute::Kind::tensor) return stated.value;
  if (const auto list = node.integers(stated.name)) {
    return Constant::of_integers(stated.value->shape, *list);
  }
  if (stated.kind != Attribute::Kind::float32) return std::nullopt;
  return Constant::filled(DType::float32, {}, node.number(stated.name, 0));
}

void canonicalize(Graph& graph) {
  std::map<ValueId, ValueId> sources;
  for (Node& node : graph.main.nodes) {
    for (ValueId& input : node.inputs) {
      if (const auto source = sources.find(input); source != sources.end()) input = source->second;
    }
    if (node.op == "Identity" && node.output()) sources[node.output()] = node.input(0);
    if (auto constant = value_of_constant(node)) {
      graph[node.output()].initializer = std::move(constant);
      graph.main.initializers.push_back(node.output());
      node.outputs.clear();
    }
  }
  sort_and_dce(graph);
}

}  // namespace

Editor::Editor(Graph graph, const std::map<std::string, std::int64_t>& dimensions)
    : graph_(std::move(graph)), types_(graph_), position_(graph_.main.nodes.end()) {
  verify(graph_);
  canonicalize(graph_);
  types_.set_declared_inputs(dimensions);
  types_.run();
}

std::optional<Integers> Editor::integers_of(const Node& node, std::string_view attribute,
                                            std::size_t input) const {
  return node.input(input) ? types_[node.input(input)].integers() : node.integers(attribute);
}

const Node* Editor::producer(ValueId id, std::string_view ops) const {
  const Node* node = graph_[id].producer;
  return node != nullptr && node->is(ops) ? node : nullptr;
}

int Editor::rewrite_nodes(const std::function<bool(const Node&)>& replace) {
  int replaced = 0;
  std::vector<std::list<Node>::iterator> removed;
  for (position_ = graph_.main.nodes.begin(); position_ != nodes().end(); ++position_) {
    const Node& node = *position_;
    if (node.output() && graph_[node.output()].producer != &node) {
      removed.push_back(position_);
    } else if (node.output() && replace(node)) {
      removed.push_back(position_);
      ++replaced;
    } else if (replaced > 0) {
      types_.update(node);  // A fused operator may have settled the shapes of this node's inputs.
    }
  }
  if (replaced == 0) return 0;
  for (const auto node : removed) graph_.main.nodes.erase(node);
  sort_and_dce(graph_);
  verify(graph_);
  return replaced;
}

void Editor::add(Node node) {
  const Node& added = *graph_.main.nodes.insert(position_, std::move(node));
  for (const ValueId id : added.outputs) graph_[id].producer = id ? &added : nullptr;
  types_.update(added);
}

Node& Editor::define(ValueIds outputs, const std::string& op, ValueIds inputs,
                     Attributes attributes) {
  const std::size_t dot = op.rfind('.');
  add({.name = graph_[new_value()].name,
       .op = op,
       .domain = op.substr(0, dot == std::string::npos ? 0 : dot),
       .inputs = std::move(inputs),
       .outputs = std::move(outputs),
       .attributes = std::move(attributes)});
  return *std::prev(position_);
}

ValueId Editor::compute(const std::string& op, ValueIds inputs, Attributes attributes) {
  return define({new_value()}, op, std::move(inputs), std::move(attributes)).output();
}

ValueId Editor::constant(Constant constant) {
  const ValueId id = new_value();
  types_.set(id, ValueInfo::of(constant));
  graph_[id].initializer = std::move(constant);
  graph_.main.initializers.push_back(id);
  return id;
}

ValueId Editor::integers(const Integers& values) {
  return constant(Constant::of_integers({std::ssize(values)}, values));
}

}  // namespace ortlane::ir
