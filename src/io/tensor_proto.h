#pragma once

#include <string_view>

#include "io/named_tensor.h"

namespace ortlane::io {

/// One serialised `onnx.TensorProto`, as in the test data of published models.
NamedTensor read_tensor_proto(std::string_view bytes);

}  // namespace ortlane::io
