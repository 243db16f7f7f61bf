#pragma once

#include <vector>

#include "ortlane/ortlane.h"
#include "ortlane/value.h"

struct ortlane_value {
  explicit ortlane_value(ortlane::Value held);

  ortlane_value_info info() const;

  ortlane::Value value;
  /// A string tensor's elements, as C reads them. They stay true since C cannot write to one.
  std::vector<ortlane_string> strings;
};

namespace ortlane::c {

Shape to_shape(const std::int64_t* shape, std::size_t rank);
Location to_location(ortlane_location location);
ortlane_location from_location(Location location);

/// The type of a tensor that C is going to write to. Throws for strings.
DType writable(DType dtype);

/// A host copy of host memory as C lays it out.
Tensor copy_tensor(const void* data, DType dtype, Shape shape);

}  // namespace ortlane::c
