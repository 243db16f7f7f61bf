#include "onnx/messages.h"

#include <bit>

#include "core/text.h"
#include "onnx/proto.h"

namespace ortlane::onnx {

std::optional<wire::Field> find_field(std::string_view message, std::uint32_t number) {
  std::optional<wire::Field> last;
  for (wire::Reader reader(message); const auto field = reader.next();) {
    if (field->number == number) last = field;
  }
  return last;
}

std::string_view bytes_of(std::string_view message, std::uint32_t number) {
  return find_field(message, number).value_or(wire::Field{}).bytes;
}

std::uint64_t integer_of(std::string_view message, std::uint32_t number) {
  return find_field(message, number).value_or(wire::Field{}).integer;
}

std::string float_field(std::uint32_t number, float value) {
  std::string field = wire::integer_field(number, 0);
  field.pop_back();  // That leaves the tag, whose lowest bits are the type.
  field.front() = static_cast<char>(field.front() | static_cast<char>(wire::Type::fixed32));
  const auto bits = std::bit_cast<std::uint32_t>(value);
  for (unsigned shift = 0; shift < 32; shift += 8) field += static_cast<char>(bits >> shift);
  return field;
}

std::string model_of(std::string_view graph) {
  return wire::integer_field(proto::kModelVersion, 8) +
         wire::bytes_field(proto::kModelGraph, graph) +
         wire::bytes_field(proto::kModelOpset, wire::integer_field(proto::kOpsetVersion, 17));
}

bool is_standard(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

std::string qualified(std::string_view domain, std::string_view name) {
  return is_standard(domain) ? std::string(name) : format("{}.{}", domain, name);
}

Port read_port(std::string_view message) {
  Port port;
  port.name = bytes_of(message, proto::kPortName);
  const auto type = bytes_of(bytes_of(message, proto::kPortType), proto::kTypeTensor);
  if (const auto element = find_field(type, proto::kTypeElement)) {
    port.dtype = static_cast<DType>(element->integer);
  }
  const auto shape = find_field(type, proto::kTypeShape);
  if (!shape) return port;
  port.shape.emplace();
  for (wire::Reader reader(shape->bytes); const auto dimension = reader.next();) {
    const auto size = find_field(dimension->bytes, proto::kDimensionSize);
    port.shape->push_back({size ? static_cast<std::int64_t>(size->integer) : -1,
                           std::string(bytes_of(dimension->bytes, proto::kDimensionName))});
  }
  return port;
}

}  // namespace ortlane::onnx
