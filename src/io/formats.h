#pragma once

// The formats .npy, .json and .pb. npz.h has the archives of .npy files.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "io/file_tensor.h"
#include "ortlane/tensor.h"

namespace ortlane::io {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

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
/// The type in which `encode_npy` stores numbers of `dtype`.
DType npy_dtype(DType dtype);
std::string npy_header_for(DType dtype, const Shape& shape);

/// One tensor without a name, as nested lists or a lone value; or an object of named ones.
std::vector<NamedTensor> read_json(std::string_view bytes);

/// One serialised `onnx.TensorProto`, as in the test data of published models.
NamedTensor read_tensor_proto(std::string_view bytes);

}  // namespace ortlane::io
