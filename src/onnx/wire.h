#pragma once

// The protobuf wire format. libprotobuf would copy a model's weights, and stops at 2 GB.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ortlane::wire {

enum class Type { varint = 0, fixed64 = 1, bytes = 2, fixed32 = 5 };

struct Field {
  std::uint32_t number = 0;
  Type type = Type::varint;
  std::uint64_t integer = 0;  ///< Of a varint or a fixed field.
  std::string_view bytes;     ///< Of a string, message or packed list, inside the reader's input.

  bool is_bytes(std::uint32_t wanted) const { return number == wanted && type == Type::bytes; }
};

/// Reads one message's fields in order. Damage throws `invalid_model`.
class Reader {
 public:
  explicit Reader(std::string_view message) : rest_(message) {}

  std::optional<Field> next();
  /// The next field, but for one of bytes only up to its length, which is then in `integer`.
  Field head();
  std::size_t remaining() const { return rest_.size(); }

  /// For packed lists, which are values without tags.
  bool at_end() const { return rest_.empty(); }
  std::uint64_t varint();
  std::uint64_t fixed(std::size_t bytes);

 private:
  std::string_view take(std::uint64_t count);

  std::string_view rest_;
};

/// Each returns one encoded field. A message is its fields, concatenated.
std::string integer_field(std::uint32_t number, std::uint64_t value);
std::string bytes_field(std::uint32_t number, std::string_view content);
std::string float_field(std::uint32_t number, float value);

std::string little_endian(std::uint64_t bits, std::size_t bytes);

/// The last of that number and type, which is the one that counts.
std::optional<Field> find_field(std::string_view message, std::uint32_t number, Type type);
/// Empty if there is none.
std::string_view bytes_of(std::string_view message, std::uint32_t number);
/// 0 if there is none, as some writers leave out a zero.
std::uint64_t integer_of(std::string_view message, std::uint32_t number);

/// Calls `action(field, encoded)`, so that fields can be kept without being understood.
template <class Action>
void for_each_field(std::string_view message, const Action& action) {
  for (Reader reader(message); !reader.at_end();) {
    const auto rest = message.substr(message.size() - reader.remaining());
    const Field field = *reader.next();
    action(field, rest.substr(0, rest.size() - reader.remaining()));
  }
}

}  // namespace ortlane::wire
