#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "ortlane/tensor.h"

namespace ortlane::io {

/// Fills `to` with the next `count` bytes, or throws.
using ReadBytes = std::function<void(void* to, std::size_t count)>;

/// Reads a file of `size` bytes, never asking for more. The header is checked against `size`
/// first, so that an archive unpacks nothing of an entry that is wrong.
Tensor read_npy(std::uint64_t size, const ReadBytes& read);
Tensor read_npy(std::string_view bytes);

/// A .npy file in two parts, so that a large tensor is not copied to make it.
struct NpyFile {
  std::string header;
  Tensor data;
};

/// A type that NumPy lacks becomes float32, int8 or uint8, which hold its every value.
NpyFile encode_npy(const Tensor& tensor);

}  // namespace ortlane::io
