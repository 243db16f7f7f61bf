#pragma once

// The Python dictionary at the start of a .npy file.

#include <cstddef>
#include <string>
#include <string_view>

#include "ortlane/tensor.h"

namespace ortlane::io {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct NpyHeader {
  DType dtype = DType::undefined;
  std::size_t item_bytes = 0;
  /// What the byte order applies to: half of a complex number, or one character of a string.
  std::size_t unit_bytes = 0;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

NpyHeader parse_npy_header(std::string_view dictionary);

/// All of a little-endian, row-major file up to its data.
std::string encode_npy_header(const NpyHeader& header);

/// Whether NumPy has this type without ml_dtypes.
bool numpy_has(DType dtype);

}  // namespace ortlane::io
