#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <span>

#include "ortlane/dtype.h"

namespace ortlane {

/// Turns whole elements from a file's little-endian order into that of `host`, in place.
inline void to_host_order(std::span<std::byte> elements, DType dtype,
                          std::endian host = std::endian::native) {
  if (host == std::endian::little) return;
  const bool pairs = dtype == DType::complex64 || dtype == DType::complex128;
  const std::size_t width = bit_width(dtype) / (pairs ? 16 : 8);
  for (std::size_t at = 0; width > 1 && at + width <= elements.size(); at += width) {
    std::ranges::reverse(elements.subspan(at, width));
  }
}

}  // namespace ortlane
