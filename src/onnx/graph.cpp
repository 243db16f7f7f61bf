#include "onnx/graph.h"

#include <algorithm>

#include "core/text.h"
#include "onnx/constant_reader.h"
#include "onnx/expansion.h"
#include "onnx/messages.h"
#include "onnx/node_order.h"
#include "onnx/proto.h"
#include "onnx/structure.h"

// `read_structure` has limited how deep the messages nest.

namespace ortlane::onnx {
namespace {

using wire::Reader;

template <class Action>
void for_each_read(const Node& node, const Action& action) {
  for (const auto& input : node.inputs) action(input);
  for (const auto& attribute : node.attributes) {
    if (!attribute.graph) continue;
    for (const auto& inner : attribute.graph->nodes) for_each_read(inner, action);
    for (const auto& output : attribute.graph->outputs) action(output);
  }
}

void sort_nodes(std::vector<Node>& nodes) {
  put_in_order(nodes, [](const Node& node, const auto& action) { for_each_read(node, action); });
}

void add_to_graph(std::string_view message, Graph& graph);

Attribute read_attribute(std::string_view message) {
  Attribute attribute;
  NumberList numbers;
  std::uint64_t type = 0;
  for (Reader reader(message); const auto field = reader.next();) {
    switch (field->number) {
      case proto::kAttributeName: attribute.name = field->bytes; break;
      case proto::kAttributeReal:
      case proto::kAttributeReals: numbers.add(*field, DType::float32); break;
      case proto::kAttributeInteger:
      case proto::kAttributeIntegers: numbers.add(*field, DType::int64); break;
      case proto::kAttributeText: attribute.text = field->bytes.substr(0, 256); break;
      case proto::kAttributeTensor: attribute.value = read_tensor(field->bytes).second; break;
      case proto::kAttributeGraph: {
        auto graph = std::make_shared<Graph>();
        add_to_graph(field->bytes, *graph);
        sort_nodes(graph->nodes);
        attribute.graph = std::move(graph);
        break;
      }
      case proto::kAttributeType: type = field->integer; break;
      case proto::kAttributeReference: attribute.refers_to = field->bytes; break;
      default: break;
    }
  }
  if (type == proto::kRealType || type == proto::kIntegerType) {  // Some writers leave out a zero.
    if (numbers.size() == 0)
      numbers.add({}, type == proto::kRealType ? DType::float32 : DType::int64);
    attribute.value = std::move(numbers).as_constant({});
  } else if (type == proto::kRealsType || type == proto::kIntegersType) {
    const auto length = static_cast<std::int64_t>(numbers.size());
    attribute.value = std::move(numbers).as_constant({length});
  }
  return attribute;
}

Node read_node(std::string_view message) {
  Node node;
  std::string_view op;
  std::string_view domain;
  for (Reader reader(message); const auto field = reader.next();) {
    switch (field->number) {
      case proto::kNodeInput: node.inputs.emplace_back(field->bytes); break;
      case proto::kNodeOutput: node.outputs.emplace_back(field->bytes); break;
      case proto::kNodeName: node.name = field->bytes; break;
      case proto::kNodeOperator: op = field->bytes; break;
      case proto::kNodeAttribute: node.attributes.push_back(read_attribute(field->bytes)); break;
      case proto::kNodeDomain: domain = field->bytes; break;
      case proto::kNodeOverload: node.overload = field->bytes; break;
      default: break;
    }
  }
  node.op = qualified(domain, op);
  return node;
}

std::pair<std::string, Constant> read_sparse_tensor(std::string_view message) {
  std::string dims;
  for (Reader reader(message); const auto field = reader.next();) {
    if (field->number != proto::kSparseDims) continue;
    dims += field->type == wire::Type::bytes
                ? wire::bytes_field(proto::kTensorDims, field->bytes)
                : wire::integer_field(proto::kTensorDims, field->integer);
  }
  return {read_tensor(bytes_of(message, proto::kSparseValues)).first, read_tensor(dims).second};
}

void add_to_graph(std::string_view message, Graph& graph) {
  for (Reader reader(message); const auto field = reader.next();) {
    switch (field->number) {
      case proto::kGraphNode: graph.nodes.push_back(read_node(field->bytes)); break;
      case proto::kGraphInitializer: graph.initializers.push_back(read_tensor(field->bytes)); break;
      case proto::kGraphOutput:
        graph.outputs.emplace_back(bytes_of(field->bytes, proto::kPortName));
        break;
      case proto::kGraphSparseInitializer:
        graph.initializers.push_back(read_sparse_tensor(field->bytes));
        break;
      default: break;
    }
  }
}

void add_function(std::string_view message, ModelGraph& model) {
  Function function;
  for (Reader reader(message); const auto field = reader.next();) {
    switch (field->number) {
      case proto::kFunctionInput: function.inputs.emplace_back(field->bytes); break;
      case proto::kFunctionOutput: function.body.outputs.emplace_back(field->bytes); break;
      case proto::kFunctionNode: function.body.nodes.push_back(read_node(field->bytes)); break;
      case proto::kFunctionDefault:
        function.defaults.push_back(read_attribute(field->bytes));
        break;
      default: break;
    }
  }
  sort_nodes(function.body.nodes);
  model.functions[{
      qualified(bytes_of(message, proto::kFunctionDomain), bytes_of(message, proto::kFunctionName)),
      std::string(bytes_of(message, proto::kFunctionOverload))}] = std::move(function);
}

}  // namespace

std::shared_ptr<const ModelGraph> read_graph(const Structure& structure) try {
  auto model = std::make_shared<ModelGraph>();
  for (Reader reader(structure.skeleton); const auto field = reader.next();) {
    if (field->number == proto::kModelGraph) add_to_graph(field->bytes, model->main);
    if (field->number == proto::kModelFunction) add_function(field->bytes, *model);
    if (field->number == proto::kModelOpset &&
        is_standard(bytes_of(field->bytes, proto::kOpsetDomain))) {
      model->opset = static_cast<std::int64_t>(integer_of(field->bytes, proto::kOpsetVersion));
    }
  }
  sort_nodes(model->main.nodes);
  for (const Weight& weight : structure.weights) {
    model->main.initializers.emplace_back(weight.name,
                                          Constant{.shape = weight.shape, .dtype = weight.dtype});
  }
  check_expansion(*model);
  return model;
} catch (const WeightError&) {
  throw;
} catch (const Error&) {
  return nullptr;
}

const Attribute* find_attribute(const std::vector<Attribute>& attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

std::string describe(const Node& node) {
  if (!node.name.empty() || node.outputs.empty()) {
    return format("the {} node {}", printable(node.op), quote(node.name));
  }
  return format("the {} node that gives {}", printable(node.op), quote(node.outputs.front()));
}

}  // namespace ortlane::onnx
