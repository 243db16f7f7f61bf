#pragma once

#include <nanobind/nanobind.h>

#include <span>

#include "ortlane/tensor.h"

// The only use of NumPy's C API.

namespace ortlane::python {

namespace nb = nanobind;

void import_numpy();

/// `None` for `DType::undefined`. Strings are objects.
nb::object numpy_dtype(DType dtype);

/// Whether `object` is an array in C order, aligned, in native byte order and of an ONNX type.
bool is_dense_array(nb::handle object);

/// Whether ONNX lays out this dense array's type as NumPy does.
bool is_shareable(nb::handle array);

/// Reads a dense array: in place if it is shareable, else from a copy. The caller keeps it alive.
Tensor tensor_from_array(nb::handle array);

/// Shares a host tensor's memory where it can.
nb::object array_from_tensor(const Tensor& tensor);

/// An array on memory that `owner` keeps. Without `strides`, which count elements, it is dense.
nb::object view_as_array(const TensorView& tensor, std::span<const std::int64_t> strides,
                         bool writable, nb::object owner);

}  // namespace ortlane::python
