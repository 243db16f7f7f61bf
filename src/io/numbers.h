#pragma once

#include <cstddef>
#include <limits>
#include <string>

#include "io/formats.h"
#include "ortlane/tensor.h"

namespace ortlane::io {

// Single elements of host tensors of any type but string. An index counts the real and imaginary
// parts of a complex tensor apart.

/// Holds every value of every element type exactly.
using Number = long double;
static_assert(std::numeric_limits<Number>::digits >= 64);

/// True for bool too.
bool is_integer(DType dtype);
bool is_complex(DType dtype);

Number load_number(const TensorView& tensor, std::size_t index);

/// Stores `value`, rounded if the type is a float. Returns false if it is beyond the type's range,
/// or a fraction for an integer. A packed tensor must start as zeros.
[[nodiscard]] bool store_number(const Tensor& tensor, std::size_t index, Number value);

/// The shortest text that reads back as the same value of `dtype`.
std::string describe_number(Number value, DType dtype);
/// Such as "[0,2]", for the element at this row-major index.
std::string describe_position(const Shape& shape, std::size_t index);

/// Makes every byte 0 or 1. A file may have others, which no C++ `bool` may hold.
void normalize_booleans(const Tensor& tensor);

/// The tensor as `dtype`: itself, if it has that type. Floats are rounded to the nearest. Throws,
/// naming the value and its position, where an integer would change, a fraction would be dropped
/// or a float is beyond the range of `dtype`.
Tensor convert(const NamedTensor& source, DType dtype);

}  // namespace ortlane::io
