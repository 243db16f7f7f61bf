#include "weights/constants.h"

#include <algorithm>

#include "core/shapes.h"
#include "core/text.h"
#include "io/numbers.h"
#include "onnx/messages.h"
#include "onnx/proto.h"
#include "weights/chunks.h"

namespace ortlane {
namespace {

using onnx::bytes_of;
using wire::bytes_field;

Shape shape_for(const Port& input, const Tensor& value) {
  if (!input.shape) return value.shape();
  // A lone number may be written as a scalar or as a list, whatever the model declares.
  const bool lone = value.size() == 1 && value.shape().size() <= 1;
  Shape shape = lone ? Shape(input.shape->size(), 1) : value.shape();
  if (!takes_shape(input, shape)) {
    fail(kInvalid, "The constant {} must be {} but has the shape {}.", quote(input.name),
         describe(input), describe(value.shape()));
  }
  return shape;
}

Tensor converted(const Port& input, const Tensor& value) try {
  return io::convert({.name = {}, .tensor = value}, input.dtype);
} catch (const Error& failure) {
  fail(kInvalid, "The constant {} must be {}. {}", quote(input.name), describe(input),
       failure.what());
}

std::string data_fields(const Tensor& value) {
  std::string data;
  if (value.dtype() == DType::string) {
    for (const auto& text : value.values<std::string>())
      data += bytes_field(proto::kTensorStrings, text);
    return data;
  }
  if (value.size() > 0) data.assign(static_cast<const char*>(value.data()), value.size_bytes());
  to_host_order(std::as_writable_bytes(std::span(data)), value.dtype());  // Its own inverse.
  return bytes_field(proto::kTensorRaw, data);
}

/// The name that a field of a graph gives a value to, if it is an input or an initializer.
std::optional<std::string> name_defined_by(const wire::Field& field) {
  switch (field.number) {
    case proto::kGraphInput: return std::string(bytes_of(field.bytes, proto::kPortName));
    case proto::kGraphInitializer: return std::string(bytes_of(field.bytes, proto::kTensorName));
    case proto::kGraphSparseInitializer:
      return std::string(bytes_of(bytes_of(field.bytes, proto::kSparseValues), proto::kTensorName));
    default: return std::nullopt;
  }
}

}  // namespace

Tensor constant_for(const Port& input, const Tensor& value) {
  if (input.kind != Value::Kind::tensor || bit_width(input.dtype) == 0) {
    fail(kInvalid, "Input {} is not a tensor, so it cannot be a constant.", quote(input.name));
  }
  if (value.dtype() == DType::undefined) {
    fail(kInvalid, "The constant {} has no value. Give it {}.", quote(input.name), describe(input));
  }
  if (!value.location().on_host()) {
    fail(kInvalid, "The constant {} is on {}. Give it as a host tensor.", quote(input.name),
         to_string(value.location()));
  }
  const Shape shape = shape_for(input, value);
  const Tensor typed = converted(input, value);
  return {TensorView(typed.data(), typed.dtype(), shape), typed.storage()};
}

std::string with_constants(std::string_view model, const Constants& constants) {
  std::vector<Port> inputs;
  const auto drop_fixed = [&](const wire::Field& field) -> std::optional<std::string> {
    if (field.number == proto::kGraphInput) inputs.push_back(onnx::read_port(field.bytes));
    const auto name = name_defined_by(field);
    return name && constants.contains(*name) ? std::optional("") : std::nullopt;
  };
  const std::string rest =
      wire::replace_fields(model, [&](const auto& field) -> std::optional<std::string> {
        if (field.number != proto::kModelGraph || field.type != wire::Type::bytes)
          return std::nullopt;
        return bytes_field(proto::kModelGraph, wire::replace_fields(field.bytes, drop_fixed));
      });

  std::string graph;
  for (const auto& [name, value] : constants) {
    const auto input = std::ranges::find(inputs, name, &Port::name);
    if (input == inputs.end()) {
      std::vector<std::string> names;
      for (const Port& port : inputs) names.push_back(quote(port.name));
      fail(kInvalid, "The constant {} is no input of the model. Its inputs: {}.", quote(name),
           names.empty() ? "none" : join(names));
    }
    const Tensor fixed = constant_for(*input, value);
    const Weight header{name, fixed.dtype(), fixed.shape(), nullptr};
    graph += bytes_field(proto::kGraphInitializer, encode_tensor(header, data_fields(fixed)));
  }
  return rest + bytes_field(proto::kModelGraph, graph);  // A second graph is merged into the first.
}

void fix_constants(Structure& structure, const Constants& constants) {
  if (constants.empty()) return;
  structure.skeleton = with_constants(structure.skeleton, constants);
  std::erase_if(structure.weights,
                [&](const Weight& weight) { return constants.contains(weight.name); });
  for (const auto& [name, value] : constants) structure.input_names.erase(name);
}

}  // namespace ortlane
