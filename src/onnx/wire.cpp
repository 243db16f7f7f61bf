#include "onnx/wire.h"

#include <bit>
#include <utility>

#include "core/text.h"

namespace ortlane::wire {
namespace {

std::string encode_varint(std::uint64_t value) {
  std::string encoded;
  for (; value >= 0x80; value >>= 7U) encoded += static_cast<char>(value | 0x80U);
  return encoded + static_cast<char>(value);
}

}  // namespace

std::string_view Reader::take(std::uint64_t count) {
  if (count > rest_.size()) {
    fail(ErrorCode::invalid_model, "a field needs {} bytes where {} are left", count, rest_.size());
  }
  const auto taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

std::uint64_t Reader::varint() {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<unsigned char>(take(1)[0]);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  fail(ErrorCode::invalid_model, "a number is longer than 10 bytes");
}

std::uint64_t Reader::fixed(std::size_t bytes) {
  std::uint64_t value = 0;
  unsigned shift = 0;
  for (const char byte : take(bytes)) {
    value |= std::uint64_t{static_cast<unsigned char>(byte)} << shift;
    shift += 8;
  }
  return value;
}

std::optional<Field> Reader::next() {
  if (at_end()) return std::nullopt;
  Field field = head();
  if (field.type == Type::bytes) field.bytes = take(std::exchange(field.integer, 0));
  return field;
}

Field Reader::head() {
  const std::uint64_t tag = varint();
  if (tag < 8 || tag > UINT32_MAX) fail(ErrorCode::invalid_model, "{} is not a field's tag", tag);
  Field field{.number = static_cast<std::uint32_t>(tag >> 3U),
              .type = static_cast<Type>(tag & 7U),
              .bytes = {}};
  switch (field.type) {
    case Type::varint: field.integer = varint(); return field;
    case Type::fixed64: field.integer = fixed(8); return field;
    case Type::fixed32: field.integer = fixed(4); return field;
    case Type::bytes: field.integer = varint(); return field;
  }
  fail(ErrorCode::invalid_model, "field {} has the unknown encoding {}", field.number, tag & 7U);
}

std::string integer_field(std::uint32_t number, std::uint64_t value) {
  return encode_varint(std::uint64_t{number} << 3U) + encode_varint(value);
}

std::string bytes_field(std::uint32_t number, std::string_view content) {
  return (encode_varint((std::uint64_t{number} << 3U) | 2U) + encode_varint(content.size()))
      .append(content);
}

std::string float_field(std::uint32_t number, float value) {
  return encode_varint((std::uint64_t{number} << 3U) | static_cast<unsigned>(Type::fixed32)) +
         little_endian(std::bit_cast<std::uint32_t>(value), sizeof value);
}

std::string little_endian(std::uint64_t bits, std::size_t bytes) {
  std::string encoded;
  for (; encoded.size() < bytes; bits >>= 8U) encoded += static_cast<char>(bits);
  return encoded;
}

std::optional<Field> find_field(std::string_view message, std::uint32_t number, Type type) {
  std::optional<Field> last;
  for (Reader reader(message); const auto field = reader.next();) {
    if (field->number == number && field->type == type) last = field;
  }
  return last;
}

std::string_view bytes_of(std::string_view message, std::uint32_t number) {
  return find_field(message, number, Type::bytes).value_or(Field{}).bytes;
}

std::uint64_t integer_of(std::string_view message, std::uint32_t number) {
  return find_field(message, number, Type::varint).value_or(Field{}).integer;
}

}  // namespace ortlane::wire
