#pragma once

// Small readers and writers of the messages in onnx.proto.

#include <optional>
#include <string>
#include <string_view>

#include "onnx/wire.h"
#include "ortlane/port.h"

namespace ortlane::onnx {

/// The last of that number, which is the one that counts.
std::optional<wire::Field> find_field(std::string_view message, std::uint32_t number);
/// Empty if there is none.
std::string_view bytes_of(std::string_view message, std::uint32_t number);
/// 0 if there is none, as some writers leave out a zero.
std::uint64_t integer_of(std::string_view message, std::uint32_t number);

/// Calls `action(field, encoded)`, so that fields can be kept without being understood.
template <class Action>
void for_each_field(std::string_view message, const Action& action) {
  for (wire::Reader reader(message); !reader.at_end();) {
    const auto rest = message.substr(message.size() - reader.remaining());
    const wire::Field field = *reader.next();
    action(field, rest.substr(0, rest.size() - reader.remaining()));
  }
}

/// Encoded, as by `wire::integer_field`.
std::string float_field(std::uint32_t number, float value);

/// A whole model around a graph of our own, whose operators are those of opset 17.
std::string model_of(std::string_view graph);

bool is_standard(std::string_view domain);
/// Such as "Conv", or "com.microsoft.Gelu".
std::string qualified(std::string_view domain, std::string_view name);

/// The name, element type and shape in a `ValueInfoProto`. The type is undefined but for a tensor.
Port read_port(std::string_view message);

}  // namespace ortlane::onnx
