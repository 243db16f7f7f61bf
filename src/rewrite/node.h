#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ortlane::rewrite {

using Names = std::vector<std::string>;
using Integers = std::vector<std::int64_t>;

/// A node whose wiring can be changed. Its other fields stay as they were encoded.
struct Node {
  std::string op;  ///< Such as "Conv", or "com.microsoft.Gelu".
  Names inputs;    ///< One that is left out has an empty name.
  Names outputs;
  Names captured;  ///< What its subgraphs read, wherever that is defined.
  std::string rest;

  /// Both are empty past the end.
  const std::string& input(std::size_t index) const;
  const std::string& output(std::size_t index = 0) const;
  std::string_view name() const;
  /// `ops` is a list with spaces between.
  bool is(std::string_view ops) const;

  /// The `AttributeProto`, or nothing.
  std::string_view attribute(std::string_view name) const;
  std::int64_t integer(std::string_view name, std::int64_t fallback) const;
  float real(std::string_view name, float fallback) const;
  std::optional<Integers> integers(std::string_view name) const;
  std::string_view text(std::string_view name) const;
  /// The `TensorProto`, or nothing.
  std::string_view tensor(std::string_view name) const;

  std::string encode() const;
};

Node read_node(std::string_view message);
/// `attributes` are what the functions below give, joined.
Node make_node(const std::string& name, const std::string& op, Names inputs, Names outputs,
               const std::string& attributes);

std::string integer_attribute(std::string_view name, std::int64_t value);
std::string integers_attribute(std::string_view name, const Integers& values);
std::string real_attribute(std::string_view name, double value);

}  // namespace ortlane::rewrite
