#pragma once

#include "support/model_writer.h"

namespace ortlane::testing {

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

inline std::string integer_attribute(const std::string& name, std::int64_t value) {
  return bytes_field(5, bytes_field(1, name) + integer_field(3, value) + integer_field(20, 2));
}

}  // namespace ortlane::testing
