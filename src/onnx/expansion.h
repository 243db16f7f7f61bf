#pragma once

#include "onnx/graph.h"

namespace ortlane::onnx {

/// Throws `WeightError` if putting each function's body in place of its calls would go too deep or
/// make too many nodes. ONNX Runtime does that at load, and for a small file it can take for ever.
void check_expansion(const ModelGraph& model);

}  // namespace ortlane::onnx
