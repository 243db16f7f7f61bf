#pragma once

#include <cstdint>
#include <span>

#include "ortlane/tensor.h"

// ml_dtypes gives each element of a type below 8 bits a byte of its own. ONNX packs them.

namespace ortlane::python {

inline bool is_packed(DType dtype) { return bit_width(dtype) < 8; }

Tensor pack(std::span<const std::uint8_t> elements, DType dtype, Shape shape);
void unpack(const Tensor& packed, std::span<std::uint8_t> elements);

}  // namespace ortlane::python
