#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "io/open_tensor.h"
#include "ortlane/tensor.h"

namespace ortlane::io {

/// Fills `to` with the next `count` bytes, or throws.
using ReadBytes = std::function<void(void* to, std::size_t count)>;

/// Reads the header of a file of `size` bytes, and never asks for more than those. The header is
/// checked against `size`, so that an archive unpacks nothing of an entry that is wrong.
OpenTensor open_npy(std::uint64_t size, const ReadBytes& read);
Tensor read_npy(std::string_view bytes);

/// A .npy file in two parts, so that a large tensor is not copied to make it.
struct NpyFile {
  std::string header;
  Tensor data;
};

/// A type that NumPy lacks becomes float32, int8 or uint8, which hold its every value.
NpyFile encode_npy(const Tensor& tensor);
/// That type, for a tensor of numbers, and the header that it gets.
DType npy_dtype(DType dtype);
std::string npy_header_for(DType dtype, const Shape& shape);

}  // namespace ortlane::io
