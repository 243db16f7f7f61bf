#pragma once

#include <string>

#include "onnx/wire.h"

namespace ortlane {

/// y = -x, for two floats.
inline std::string negation_model() {
  using wire::bytes_field;
  using wire::integer_field;
  const auto shape = bytes_field(1, integer_field(1, 2));
  const auto type = bytes_field(2, bytes_field(1, integer_field(1, 1) + bytes_field(2, shape)));
  const auto node = bytes_field(1, "x") + bytes_field(2, "y") + bytes_field(4, "Neg");
  const auto graph = bytes_field(1, node) + bytes_field(2, "doctor") +
                     bytes_field(11, bytes_field(1, "x") + type) +
                     bytes_field(12, bytes_field(1, "y") + type);
  return integer_field(1, 8) + bytes_field(7, graph) + bytes_field(8, integer_field(2, 17));
}

}  // namespace ortlane
