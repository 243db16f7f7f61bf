#include <algorithm>

#include "onnx/graph_io.h"
#include "onnx/proto.h"

namespace ortlane::onnx {
namespace {

using wire::bytes_field;
using wire::integer_field;

constexpr std::string_view kContribDomain = "com.microsoft";

std::string unless_empty(proto::Field number, std::string_view text) {
  return text.empty() ? std::string() : bytes_field(number, text);
}

std::string_view without_domain(std::string_view op, std::string_view domain) {
  return op.substr(ir::is_standard_domain(domain) ? 0 : domain.size() + 1);
}

std::string encode_elements(const Tensor& tensor) {
  std::string data;
  if (tensor.dtype() == DType::string) {
    for (const auto& text : tensor.values<std::string>()) {
      data += bytes_field(proto::kTensorStrings, text);
    }
    return data;
  }
  if (tensor.size() > 0) data.assign(static_cast<const char*>(tensor.data()), tensor.size_bytes());
  to_host_order(std::as_writable_bytes(std::span(data)), tensor.dtype());  // Its own inverse.
  return bytes_field(proto::kTensorRaw, data);
}

std::string encode_type(const ir::Declaration& port) {
  std::string shape;
  for (const auto& [size, name] : port.shape.value_or(std::vector<Dimension>())) {
    shape +=
        bytes_field(proto::kShapeDimension, size < 0 ? unless_empty(proto::kDimensionName, name)
                                                     : integer_field(proto::kDimensionSize, size));
  }
  const std::string tensor = integer_field(proto::kTypeElement, std::uint64_t(port.dtype)) +
                             (port.shape ? bytes_field(proto::kTypeShape, shape) : "");
  return bytes_field(proto::kPortType, bytes_field(proto::kTypeTensor, tensor));
}

class Exporter {
 public:
  Exporter(const ir::Graph& graph, const Structure& imported)
      : graph_(graph), imported_(imported) {}

  Structure write() {
    std::string model = copy(graph_.source);
    bool imports_contrib = false;
    for (wire::Reader reader(model); const auto field = reader.next();) {
      imports_contrib |= field->is_bytes(proto::kModelOpset) &&
                         wire::bytes_of(field->bytes, proto::kOpsetDomain) == kContribDomain;
    }
    if (!imports_contrib &&
        std::ranges::count(graph_.main.nodes, kContribDomain, &ir::Node::domain)) {
      model += bytes_field(proto::kModelOpset, bytes_field(proto::kOpsetDomain, kContribDomain) +
                                                   integer_field(proto::kOpsetVersion, 1));
    }
    model += bytes_field(proto::kModelGraph, block(graph_.main));
    for (const auto& [key, each] : graph_.functions) {
      model += bytes_field(proto::kModelFunction, function(key.first, each));
    }
    for (const auto& input : graph_.main.inputs) made_.input_names.insert(graph_[input.value].name);
    made_.skeleton = std::move(model);
    return std::move(made_);
  }

 private:
  std::string copy(const ir::SourceFields& fields) const {
    std::string bytes;
    for (const auto& [offset, size] : fields) bytes.append(imported_.skeleton, offset, size);
    return bytes;
  }

  const std::string& use(ir::ValueId id) { return *made_.used_names.insert(graph_[id].name).first; }

  std::string tensor(const ir::Constant& constant, const std::string& name) const {
    if (constant.tensor.dtype() == DType::undefined) {
      return copy(constant.source) + unless_empty(proto::kTensorName, name);
    }
    return encode_tensor({name, constant.dtype, constant.shape, nullptr},
                         encode_elements(constant.tensor));
  }

  std::string attribute(const ir::Attribute& attribute) {
    const proto::Field data = proto::attribute_field(static_cast<int>(attribute.kind));
    std::string bytes = bytes_field(proto::kAttributeName, attribute.name) +
                        integer_field(proto::kAttributeType, std::uint64_t(attribute.kind)) +
                        unless_empty(proto::kAttributeReference, attribute.refers_to);
    if (attribute.value && attribute.kind == ir::Attribute::Kind::tensor) {
      bytes += bytes_field(data, tensor(*attribute.value, {}));
    } else if (attribute.value) {
      for (const std::int64_t each : attribute.value->integers) bytes += integer_field(data, each);
      for (const double each : attribute.value->floats)
        bytes += wire::float_field(data, float(each));
    }
    bytes += unless_empty(data, attribute.text);
    for (const ir::Block& inner : attribute.blocks) bytes += bytes_field(data, block(inner));
    return bytes + copy(attribute.source);
  }

  std::string node(const ir::Node& node) {
    std::string bytes;
    for (const ir::ValueId id : node.inputs) bytes += bytes_field(proto::kNodeInput, use(id));
    for (const auto id : node.outputs) bytes += bytes_field(proto::kNodeOutput, graph_[id].name);
    bytes += unless_empty(proto::kNodeName, node.name) +
             bytes_field(proto::kNodeOperator, without_domain(node.op, node.domain)) +
             unless_empty(proto::kNodeDomain, node.domain) +
             unless_empty(proto::kNodeOverload, node.overload);
    for (const auto& each : node.attributes)
      bytes += bytes_field(proto::kNodeAttribute, attribute(each));
    return bytes + copy(node.source);
  }

  std::string declaration(const std::string& name, const ir::Declaration& port) const {
    const bool is_new = port.source.empty() && port.dtype != DType::undefined;
    return bytes_field(proto::kPortName, name) + (is_new ? encode_type(port) : copy(port.source));
  }

  std::string block(const ir::Block& block) {
    std::string bytes = copy(block.source);
    for (const ir::Node& each : block.nodes) bytes += bytes_field(proto::kGraphNode, node(each));
    for (const ir::ValueId id : block.initializers) {
      const ir::Constant& constant = *graph_[id].initializer;
      if (constant.weight) {
        made_.weights.push_back(imported_.weights.at(*constant.weight));
      } else if (constant.is_sparse) {
        bytes += bytes_field(proto::kGraphSparseInitializer, copy(constant.source));
      } else {
        bytes += bytes_field(proto::kGraphInitializer, tensor(constant, graph_[id].name));
      }
    }
    for (const ir::Declaration& port : block.inputs) {
      bytes += bytes_field(proto::kGraphInput, declaration(graph_[port.value].name, port));
    }
    for (const ir::Declaration& port : block.outputs) {
      bytes += bytes_field(proto::kGraphOutput, declaration(use(port.value), port));
    }
    for (const ir::Declaration& port : block.annotations) {
      bytes += bytes_field(proto::kGraphValueInfo, declaration(graph_[port.value].name, port));
    }
    return bytes;
  }

  std::string function(const std::string& op, const ir::Function& function) {
    const ir::Block& body = function.body;
    std::string bytes =
        bytes_field(proto::kFunctionName, without_domain(op, function.domain)) + copy(body.source);
    for (const auto& port : body.inputs) {
      bytes += bytes_field(proto::kFunctionInput, graph_[port.value].name);
    }
    for (const auto& port : body.outputs) {
      bytes += bytes_field(proto::kFunctionOutput, graph_[port.value].name);
    }
    for (const ir::Node& each : body.nodes) bytes += bytes_field(proto::kFunctionNode, node(each));
    for (const auto& each : function.defaults) {
      bytes += bytes_field(proto::kFunctionDefault, attribute(each));
    }
    return bytes;
  }

  const ir::Graph& graph_;
  const Structure& imported_;
  Structure made_;
};

}  // namespace

Structure export_graph(const ir::Graph& graph, const Structure& imported) {
  return Exporter(graph, imported).write();
}

Structure with_edited_graph(const Structure& structure,
                            const std::function<void(ir::Graph&)>& edit) {
  ir::Graph graph = import_graph(structure);
  edit(graph);
  return export_graph(graph, structure);
}

}  // namespace ortlane::onnx
