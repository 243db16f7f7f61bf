#pragma once

// For the bindings, and not part of the API.

#include "ortlane/export.h"
#include "ortlane/tensor.h"

namespace ortlane::detail {

/// A finished copy of a device tensor, on the same device, in memory that belongs to no model.
ORTLANE_API Tensor copy_on_device(const Tensor& source);

}  // namespace ortlane::detail
