#pragma once

// Tensors whose elements are in the model.

#include <string>
#include <string_view>

#include "rewrite/fact.h"

namespace ortlane::rewrite {

struct Literal {
  std::string name;
  Fact fact;
  float peak = 0;  ///< As `peak_of` gives it, for float32.
};

/// From a `TensorProto`.
Literal read_literal(std::string_view message);

/// Each gives a `TensorProto`. A real is float32 or float16.
std::string encode_real(const std::string& name, DType dtype, const Shape& shape, float fill);
std::string encode_integers(const std::string& name, const Shape& shape, const Integers& values);
/// What a Constant node gives, under its output's name. Empty for another node, or a rare form.
std::string encode_constant(const Node& node);

}  // namespace ortlane::rewrite
