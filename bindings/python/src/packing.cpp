#include "packing.h"

#include <algorithm>

namespace ortlane::python {

Tensor pack(std::span<const std::uint8_t> elements, DType dtype, Shape shape) {
  Tensor packed = Tensor::empty(dtype, std::move(shape));
  const std::span bytes(static_cast<std::uint8_t*>(packed.data()), packed.size_bytes());
  const std::size_t bits = bit_width(dtype);
  const unsigned mask = (1U << bits) - 1;
  std::ranges::fill(bytes, 0);
  for (std::size_t index = 0; index < elements.size(); ++index) {
    const std::size_t at = index * bits;
    bytes[at / 8] |= static_cast<std::uint8_t>((elements[index] & mask) << (at % 8));
  }
  return packed;
}

void unpack(const Tensor& packed, std::span<std::uint8_t> elements) {
  const std::span bytes(static_cast<const std::uint8_t*>(packed.data()), packed.size_bytes());
  const std::size_t bits = bit_width(packed.dtype());
  const unsigned mask = (1U << bits) - 1;
  for (std::size_t index = 0; index < elements.size(); ++index) {
    const std::size_t at = index * bits;
    elements[index] = static_cast<std::uint8_t>((bytes[at / 8] >> (at % 8)) & mask);
  }
}

}  // namespace ortlane::python
