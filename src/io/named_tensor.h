#pragma once

#include <string>

#include "ortlane/tensor.h"

namespace ortlane::io {

struct NamedTensor {
  std::string name;  ///< Empty when the file gives none.
  Tensor tensor;
  /// The file holds decimal text, so the tensor's type is only the best fit for it.
  bool from_text = false;
};

}  // namespace ortlane::io
