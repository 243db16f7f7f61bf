#include "ir/graph.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "core/dtypes.h"
#include "core/text.h"

namespace ortlane::ir {
namespace {

template <class Action>
void for_each_read(const Node& node, const Action& action) {
  for (const ValueIds* list : {&node.inputs, &node.implicit_inputs}) {
    for (const ValueId id : *list) {
      if (id) action(id);
    }
  }
}

void link(Graph& graph) {
  for (Value& value : graph.values) {
    value.producer = nullptr;
    value.uses.clear();
    value.is_output = false;
  }
  for (const Node& node : graph.main.nodes) {
    for_each_read(node, [&](ValueId id) { graph[id].uses.push_back(&node); });
    for (const ValueId id : node.outputs) graph[id].producer = id ? &node : nullptr;
  }
  for (const Declaration& output : graph.main.outputs) graph[output.value].is_output = true;
}

void verify_block(const Graph& graph, const Block& block, std::vector<bool>& defined) {
  const auto require = [&](bool holds, ValueId id, std::string_view fault) {
    if (id && !holds) fail(ErrorCode::invalid_model, "{} {}", quote(graph[id].name), fault);
  };
  const auto read = [&](ValueId id) { require(defined[id.index], id, "is read, but not defined"); };
  const bool is_main = &block == &graph.main;
  for (const Declaration& input : block.inputs) defined[input.value.index] = true;
  for (const ValueId id : block.initializers) defined[id.index] = true;
  for (const Node& node : block.nodes) {
    for_each_read(node, [&](ValueId id) {
      read(id);
      require(!is_main || !graph[id].uses.empty(), id, "does not list its uses");
    });
    for (const Attribute& attribute : node.attributes) {
      for (const Block& inner : attribute.blocks) verify_block(graph, inner, defined);
    }
    for (const ValueId id : node.outputs) {
      require(!defined[id.index], id, "is defined twice");
      defined[id.index] = true;
    }
  }
  for (const Declaration& output : block.outputs) read(output.value);
  if (!is_main) return;
  for (const Node& node : block.nodes) {
    for (const ValueId id : node.outputs) {
      require(graph[id].producer == &node, id, "does not know its producer");
    }
  }
}

}  // namespace

Constant Constant::of(Tensor tensor) {
  Constant constant{.dtype = tensor.dtype(), .shape = tensor.shape(), .tensor = std::move(tensor)};
  if (constant.tensor.size() > kMaxListedElements) return constant;
  visit_float(constant.dtype, [&]<class T>(std::type_identity<T>) {
    for (const T value : constant.tensor.values<T>()) constant.floats.push_back(widen(value));
  });
  if (constant.dtype == DType::int64) {
    std::ranges::copy(constant.tensor.values<std::int64_t>(), back_inserter(constant.integers));
  }
  return constant;
}

Constant Constant::of_integers(const Shape& shape, const Integers& values) {
  return of(Tensor::copy_of(TensorView(values, shape)));
}

Constant Constant::filled(DType dtype, const Shape& shape, float value) {
  Tensor tensor = Tensor::empty(dtype, shape);
  visit_float(dtype, [&]<class T>(std::type_identity<T>) {
    std::ranges::fill(tensor.values<T>(), T(value));
  });
  Constant constant = of(std::move(tensor));
  constant.abs_max = dtype == DType::float32 ? std::abs(value) : 0;
  return constant;
}

Attribute integer_attribute(std::string name, std::int64_t value) {
  return {std::move(name), Attribute::Kind::integer, Constant{DType::int64, {}, {value}}};
}

Attribute integers_attribute(std::string name, const Integers& values) {
  return {std::move(name), Attribute::Kind::integers,
          Constant{DType::int64, {std::ssize(values)}, values}};
}

Attribute float_attribute(std::string name, double value) {
  return {std::move(name), Attribute::Kind::float32, Constant{DType::float32, {}, {}, {value}}};
}

const Attribute* find_attribute(const Attributes& attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

bool Node::is(std::string_view ops) const {
  while (!ops.empty()) {
    const std::string_view word = ops.substr(0, ops.find(' '));
    if (word == op) return true;
    ops.remove_prefix(std::min(word.size() + 1, ops.size()));
  }
  return false;
}

bool Node::has_blocks() const {
  return std::ranges::any_of(attributes, [](const auto& each) { return !each.blocks.empty(); });
}

std::int64_t Node::integer(std::string_view key, std::int64_t fallback) const {
  const Attribute* found = attribute(key);
  const bool is_stated = found != nullptr && found->value && !found->value->integers.empty();
  return is_stated ? found->value->integers.front() : fallback;
}

float Node::number(std::string_view key, float fallback) const {
  const Attribute* found = attribute(key);
  const bool is_stated = found != nullptr && found->value && !found->value->floats.empty();
  return is_stated ? static_cast<float>(found->value->floats.front()) : fallback;
}

std::optional<Integers> Node::integers(std::string_view key) const {
  const Attribute* found = attribute(key);
  if (found == nullptr || !found->value) return std::nullopt;
  const Constant& list = *found->value;
  if (list.integers.empty() && list.shape != Shape{0}) return std::nullopt;
  return list.integers;
}

std::string_view Node::text(std::string_view key, std::string_view fallback) const {
  const Attribute* found = attribute(key);
  return found != nullptr ? found->text : fallback;
}

ValueId Graph::add_value(std::string name) {
  const ValueId id{static_cast<std::uint32_t>(values.size())};
  values.push_back({name.empty() ? name_prefix + std::to_string(id.index) : std::move(name)});
  return id;
}

ValueId Graph::find(std::string_view name) const {
  const auto is_named = [&](ValueId id) { return (*this)[id].name == name; };
  const auto input = std::ranges::find_if(main.inputs, is_named, &Declaration::value);
  if (input != main.inputs.end()) return input->value;
  for (const Node& node : main.nodes) {
    const auto output = std::ranges::find_if(node.outputs, is_named);
    if (output != node.outputs.end()) return *output;
  }
  const auto initializer = std::ranges::find_if(main.initializers, is_named);
  return initializer != main.initializers.end() ? *initializer : ValueId{};
}

bool is_standard_domain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

std::string qualified_op(std::string_view domain, std::string_view name) {
  return is_standard_domain(domain) ? std::string(name) : format("{}.{}", domain, name);
}

void sort_nodes(Block& block) {
  std::vector<std::list<Node>::iterator> nodes;
  std::unordered_map<std::uint32_t, std::size_t> producers;
  for (auto node = block.nodes.begin(); node != block.nodes.end(); ++node) {
    for (const ValueId id : node->outputs) producers[id.index] = nodes.size();
    nodes.push_back(node);
  }
  std::vector<std::size_t> waits(nodes.size());
  std::vector<std::vector<std::size_t>> readers(nodes.size());
  std::set<std::size_t> ready;
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    for_each_read(*nodes[index], [&](ValueId id) {
      const auto producer = producers.find(id.index);
      if (producer == producers.end()) return;
      readers[producer->second].push_back(index);
      ++waits[index];
    });
    if (waits[index] == 0) ready.insert(index);
  }
  for (std::size_t sorted = 0; sorted < nodes.size(); ++sorted) {
    if (ready.empty()) fail(ErrorCode::invalid_model, "its nodes form a cycle");
    const std::size_t index = ready.extract(ready.begin()).value();
    block.nodes.splice(block.nodes.end(), block.nodes, nodes[index]);
    for (const std::size_t reader : readers[index]) {
      if (--waits[reader] == 0) ready.insert(reader);
    }
  }
}

void sort_and_link(Graph& graph) {
  sort_nodes(graph.main);
  link(graph);
}

void sort_and_dce(Graph& graph) {
  Block& main = graph.main;
  sort_nodes(main);
  std::vector<bool> needed(graph.values.size());
  const auto is_needed = [&](ValueId id) -> bool { return id && needed[id.index]; };
  for (const Declaration& input : main.inputs) needed[input.value.index] = true;
  for (const Declaration& output : main.outputs) needed[output.value.index] = true;
  for (auto node = main.nodes.end(); node != main.nodes.begin();) {
    if (std::ranges::any_of((--node)->outputs, is_needed)) {
      for_each_read(*node, [&](ValueId id) { needed[id.index] = true; });
    } else {
      node = main.nodes.erase(node);
    }
  }
  std::erase_if(main.initializers, [&](ValueId id) { return !is_needed(id); });
  link(graph);
}

void verify(const Graph& graph) {
  std::vector<bool> defined(graph.values.size());
  verify_block(graph, graph.main, defined);
}

std::string describe(const Graph& graph, const Node& node) {
  if (!node.name.empty() || node.outputs.empty()) {
    return format("the {} node {}", printable(node.op), quote(node.name));
  }
  return format("the {} node that gives {}", printable(node.op), quote(graph[node.output()].name));
}

}  // namespace ortlane::ir
