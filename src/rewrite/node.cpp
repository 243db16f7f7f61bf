#include "rewrite/node.h"

#include <bit>

#include "onnx/messages.h"
#include "onnx/proto.h"

namespace ortlane::rewrite {
namespace {

const std::string& name_at(const Names& names, std::size_t index) {
  static const std::string kNone;
  return index < names.size() ? names[index] : kNone;
}

/// `read_structure` has limited how deep this goes.
void add_captured(std::string_view attribute, Names& names) {
  for (wire::Reader fields(attribute); const auto graph = fields.next();) {
    if (graph->number != proto::kAttributeGraph && graph->number != proto::kAttributeGraphs)
      continue;
    for (wire::Reader reader(graph->bytes); const auto field = reader.next();) {
      if (field->number == proto::kGraphOutput) {
        names.emplace_back(onnx::bytes_of(field->bytes, proto::kPortName));
      } else if (field->number == proto::kGraphNode) {
        const Node inner = read_node(field->bytes);
        names.insert(names.end(), inner.inputs.begin(), inner.inputs.end());
        names.insert(names.end(), inner.captured.begin(), inner.captured.end());
      }
    }
  }
}

std::string attribute_field(std::string_view name, std::uint64_t type, const std::string& value) {
  return wire::bytes_field(proto::kNodeAttribute,
                           wire::bytes_field(proto::kAttributeName, name) + value +
                               wire::integer_field(proto::kAttributeType, type));
}

}  // namespace

const std::string& Node::input(std::size_t index) const { return name_at(inputs, index); }
const std::string& Node::output(std::size_t index) const { return name_at(outputs, index); }

std::string_view Node::name() const { return onnx::bytes_of(rest, proto::kNodeName); }

bool Node::is(std::string_view ops) const {
  while (!ops.empty()) {
    const std::string_view word = ops.substr(0, ops.find(' '));
    if (word == op) return true;
    ops.remove_prefix(std::min(word.size() + 1, ops.size()));
  }
  return false;
}

std::string_view Node::attribute(std::string_view name) const {
  for (wire::Reader reader(rest); const auto field = reader.next();) {
    if (field->number == proto::kNodeAttribute &&
        onnx::bytes_of(field->bytes, proto::kAttributeName) == name) {
      return field->bytes;
    }
  }
  return {};
}

std::int64_t Node::integer(std::string_view name, std::int64_t fallback) const {
  const auto found = attribute(name);
  return found.empty()
             ? fallback
             : static_cast<std::int64_t>(onnx::integer_of(found, proto::kAttributeInteger));
}

float Node::real(std::string_view name, float fallback) const {
  const auto found = attribute(name);
  if (found.empty()) return fallback;
  return std::bit_cast<float>(
      static_cast<std::uint32_t>(onnx::integer_of(found, proto::kAttributeReal)));
}

std::optional<Integers> Node::integers(std::string_view name) const {
  const auto found = attribute(name);
  if (found.empty()) return std::nullopt;
  Integers list;
  for (wire::Reader reader(found); const auto field = reader.next();) {
    if (field->number != proto::kAttributeIntegers) continue;
    if (field->type != wire::Type::bytes) list.push_back(static_cast<std::int64_t>(field->integer));
    for (wire::Reader packed(field->bytes); !packed.at_end();) {
      list.push_back(static_cast<std::int64_t>(packed.varint()));
    }
  }
  return list;
}

std::string_view Node::text(std::string_view name) const {
  return onnx::bytes_of(attribute(name), proto::kAttributeText);
}

std::string_view Node::tensor(std::string_view name) const {
  return onnx::bytes_of(attribute(name), proto::kAttributeTensor);
}

std::string Node::encode() const {
  std::string message;
  for (const auto& name : inputs) message += wire::bytes_field(proto::kNodeInput, name);
  for (const auto& name : outputs) message += wire::bytes_field(proto::kNodeOutput, name);
  return message + rest;
}

Node read_node(std::string_view message) {
  Node node;
  node.op = onnx::qualified(onnx::bytes_of(message, proto::kNodeDomain),
                            onnx::bytes_of(message, proto::kNodeOperator));
  onnx::for_each_field(message, [&](const wire::Field& field, std::string_view encoded) {
    if (field.number == proto::kNodeInput) {
      node.inputs.emplace_back(field.bytes);
    } else if (field.number == proto::kNodeOutput) {
      node.outputs.emplace_back(field.bytes);
    } else {
      node.rest += encoded;
      if (field.number == proto::kNodeAttribute) add_captured(field.bytes, node.captured);
    }
  });
  return node;
}

Node make_node(const std::string& name, const std::string& op, Names inputs, Names outputs,
               const std::string& attributes) {
  const std::size_t dot = op.rfind('.');
  std::string rest = wire::bytes_field(proto::kNodeName, name) +
                     wire::bytes_field(proto::kNodeOperator, op.substr(dot + 1)) + attributes;
  if (dot != std::string::npos) rest += wire::bytes_field(proto::kNodeDomain, op.substr(0, dot));
  return {op, std::move(inputs), std::move(outputs), {}, std::move(rest)};
}

std::string integer_attribute(std::string_view name, std::int64_t value) {
  return attribute_field(name, proto::kIntegerType,
                         wire::integer_field(proto::kAttributeInteger, value));
}

std::string integers_attribute(std::string_view name, const Integers& values) {
  std::string fields;
  for (const auto value : values) fields += wire::integer_field(proto::kAttributeIntegers, value);
  return attribute_field(name, proto::kIntegersType, fields);
}

std::string real_attribute(std::string_view name, double value) {
  return attribute_field(name, proto::kRealType,
                         onnx::float_field(proto::kAttributeReal, static_cast<float>(value)));
}

}  // namespace ortlane::rewrite
