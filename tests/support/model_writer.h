#pragma once

// Writes small models by hand, for the layouts of weights that exporters get wrong or rarely use.

#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "onnx/stored_tensor.h"

namespace ortlane::testing {

using wire::bytes_field;
using wire::integer_field;

inline void write_file(const std::filesystem::path& file, const std::string& content) {
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
}

inline std::string bytes_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), tensor.size_bytes()};
}

inline std::string tensor_proto(const std::string& name, DType dtype, const Shape& shape,
                                const std::string& data_fields) {
  return encode_tensor({name, dtype, shape, nullptr}, data_fields);
}

inline std::string embedded(const Tensor& values) { return bytes_field(9, bytes_of(values)); }

inline std::string external(const std::map<std::string, std::string>& entries) {
  std::string fields = integer_field(14, 1);
  for (const auto& [key, value] : entries) {
    fields += bytes_field(13, bytes_field(1, key) + bytes_field(2, value));
  }
  return fields;
}

// These give fields of a graph.

inline std::string initializer(const std::string& name, DType dtype, const Shape& shape,
                               const std::string& data_fields) {
  return bytes_field(5, tensor_proto(name, dtype, shape, data_fields));
}

inline std::string node(const std::string& op, const std::vector<std::string>& inputs,
                        const std::string& output, const std::string& attributes = {}) {
  std::string fields;
  for (const auto& input : inputs) fields += bytes_field(1, input);
  return bytes_field(1, fields + bytes_field(2, output) + bytes_field(4, op) + attributes);
}

inline std::string port(std::uint32_t field, const std::string& name, DType dtype) {
  const auto type = bytes_field(1, integer_field(1, static_cast<std::uint64_t>(dtype)));
  return bytes_field(field, bytes_field(1, name) + bytes_field(2, type));
}

inline std::string input(const std::string& name, DType dtype = DType::float32) {
  return port(11, name, dtype);
}

/// A graph's input with a declared shape, whose open sizes are -1.
inline std::string shaped_input(const std::string& name, DType dtype, const Shape& shape) {
  std::string dimensions;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    dimensions += bytes_field(1, shape[axis] < 0 ? bytes_field(2, "d" + std::to_string(axis))
                                                 : integer_field(1, shape[axis]));
  }
  const auto tensor =
      integer_field(1, static_cast<std::uint64_t>(dtype)) + bytes_field(2, dimensions);
  return bytes_field(11, bytes_field(1, name) + bytes_field(2, bytes_field(1, tensor)));
}

inline std::string output(const std::string& name) { return port(12, name, DType::float32); }

// These give attributes of a node.

inline std::string graph_attribute(const std::string& name, const std::string& graph) {
  return bytes_field(5, bytes_field(1, name) + bytes_field(6, graph + bytes_field(2, name)) +
                            integer_field(20, 5));
}

inline std::string integer_attribute(const std::string& name, std::int64_t value) {
  return bytes_field(5, bytes_field(1, name) + integer_field(3, value) + integer_field(20, 2));
}

inline std::string value_attribute(const std::string& tensor) {
  return bytes_field(5, bytes_field(1, "value") + bytes_field(5, tensor) + integer_field(20, 4));
}

inline std::string model_proto(const std::string& graph) {
  return integer_field(1, 10) + bytes_field(7, graph + bytes_field(2, "g")) +
         bytes_field(8, integer_field(2, 21));
}

}  // namespace ortlane::testing
