#pragma once

#include <nanobind/nanobind.h>

#include <utility>

#include "ortlane/tensor.h"

namespace ortlane::python {

namespace nb = nanobind;

/// What `__dlpack_device__` returns.
std::pair<int, int> dlpack_device(Location location);

struct ExportOptions {
  bool versioned = false;
  bool copied = false;
};

/// Any thread may release what the capsule holds, without the GIL.
nb::object export_capsule(const Tensor& tensor, ExportOptions options);

/// A NumPy array for host memory, else a `DeviceTensor`. Either holds the capsule unconsumed, so
/// that the producer's deleter runs under the GIL. Raises `BufferError` with the reason.
nb::object import_capsule(nb::object capsule, bool for_writing);

}  // namespace ortlane::python
