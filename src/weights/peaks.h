#pragma once

#include <vector>

#include "onnx/stored_tensor.h"

namespace ortlane {

/// `read_abs_max` for a whole model. The first large weight that it is asked about makes it read
/// all the large ones, on several threads. The results are not cached: showing that they still hold
/// would take the same read.
FindAbsMax parallel_abs_max(std::vector<Weight> weights);

}  // namespace ortlane
