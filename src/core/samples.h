#pragma once

#include <cstdint>

#include "ortlane/tensor.h"

namespace ortlane {

/// A host tensor of values that most models accept: floats in [-1, 1], integers from 0 to
/// `max_integer`, and zeros or empty strings for the other types. The same seed repeats them.
Tensor random_tensor(DType dtype, Shape shape, std::uint64_t seed, std::int64_t max_integer = 1);

Tensor zero_tensor(DType dtype, Shape shape);

}  // namespace ortlane
