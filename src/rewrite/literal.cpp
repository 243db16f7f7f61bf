#include "rewrite/literal.h"

#include <bit>

#include "onnx/constant_reader.h"
#include "onnx/messages.h"
#include "onnx/proto.h"
#include "rewrite/peak.h"

namespace ortlane::rewrite {
namespace {

std::string little_endian(std::uint64_t bits, std::size_t width) {
  std::string bytes;
  for (; bytes.size() < width; bits >>= 8U) bytes += static_cast<char>(bits);
  return bytes;
}

/// The elements of a tensor of float32 or float16, as raw data.
std::string raw_reals(std::string_view message, std::size_t width) {
  std::string raw;
  for (wire::Reader reader(message); const auto field = reader.next();) {
    const bool typed =
        field->number == proto::kTensorFloats || field->number == proto::kTensorInt32s;
    if (typed && field->type != wire::Type::bytes) {
      raw += little_endian(field->integer, width);
    } else if (field->number == proto::kTensorInt32s) {
      for (wire::Reader packed(field->bytes); !packed.at_end();) {
        raw += little_endian(packed.varint(), width);
      }
    } else if (typed || field->number == proto::kTensorRaw) {
      raw += field->bytes;
    }
  }
  return raw;
}

float decode_real(std::string_view raw) {
  const std::uint64_t bits = wire::Reader(raw).fixed(raw.size());
  if (raw.size() == 4) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  return static_cast<float>(std::bit_cast<Float16>(static_cast<std::uint16_t>(bits)));
}

}  // namespace

Literal read_literal(std::string_view message) {
  const auto [name, content] = onnx::read_tensor(message);
  const auto type = static_cast<DType>(onnx::integer_of(message, proto::kTensorType));
  Literal literal{name, {type, to_dims(content.shape)}};
  Fact& fact = literal.fact;
  fact.constant = true;
  if (fact.dtype == DType::float32 || fact.dtype == DType::float16) {
    const std::size_t width = bit_width(fact.dtype) / 8;
    const std::string raw = raw_reals(message, width);
    if (raw.size() == width) fact.number = decode_real(raw);
    if (fact.dtype == DType::float32) literal.peak = peak_of(raw);
  } else if (!content.elements.empty()) {
    fact.elements.emplace();
    for (const auto& element : content.elements) {
      fact.elements->push_back(element ? std::optional(Dim{*element}) : std::nullopt);
    }
  }
  return literal;
}

std::string encode_real(const std::string& name, DType dtype, const Shape& shape, float fill) {
  const std::string element = dtype == DType::float16
                                  ? little_endian(Float16(fill).bits, 2)
                                  : little_endian(std::bit_cast<std::uint32_t>(fill), 4);
  std::int64_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  std::string raw;
  for (; count > 0; --count) raw += element;
  return encode_tensor({name, dtype, shape, nullptr}, wire::bytes_field(proto::kTensorRaw, raw));
}

std::string encode_integers(const std::string& name, const Shape& shape, const Integers& values) {
  std::string data;
  for (const std::int64_t value : values) data += wire::integer_field(proto::kTensorInt64s, value);
  return encode_tensor({name, DType::int64, shape, nullptr}, data);
}

std::string encode_constant(const Node& node) {
  if (!node.is("Constant")) return {};
  const std::string& name = node.output();
  if (const auto tensor = node.tensor("value"); !tensor.empty()) {
    return std::string(tensor) + wire::bytes_field(proto::kTensorName, name);
  }
  if (const auto list = node.integers("value_ints")) {
    return encode_integers(name, {std::ssize(*list)}, *list);
  }
  if (!node.attribute("value_int").empty()) {
    return encode_integers(name, {}, {node.integer("value_int", 0)});
  }
  if (node.attribute("value_float").empty()) return {};
  return encode_real(name, DType::float32, {}, node.real("value_float", 0));
}

}  // namespace ortlane::rewrite
