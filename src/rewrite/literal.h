#pragma once

// Tensors whose elements are in the model.

#include <string>
#include <string_view>

#include "onnx/stored_tensor.h"
#include "rewrite/fact.h"

namespace ortlane::rewrite {

struct Literal {
  std::string name;
  Fact fact;
  float peak = 0;  ///< The largest magnitude of a float32 tensor. A NaN counts as infinite.
};

/// From a `TensorProto`.
Literal read_literal(std::string_view message);
/// The same peak for a weight, which this reads.
float read_peak(const Weight& weight);

/// Each gives a `TensorProto`. A real is float32 or float16.
std::string encode_real(const std::string& name, DType dtype, const Shape& shape, float fill);
std::string encode_integers(const std::string& name, const Shape& shape, const Integers& values);
/// What a Constant node gives, under its output's name. Empty for another node, or a rare form.
std::string encode_constant(const Node& node);

}  // namespace ortlane::rewrite
