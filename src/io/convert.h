#pragma once

#include "io/named_tensor.h"

namespace ortlane::io {

/// The tensor as `dtype`: itself, if it has that type. Floats are rounded to the nearest. Throws,
/// naming the value and its position, where an integer would change, a fraction would be dropped
/// or a float is beyond the range of `dtype`.
Tensor convert(const NamedTensor& source, DType dtype);

}  // namespace ortlane::io
