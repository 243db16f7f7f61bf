#pragma once

#include <string_view>

#include "onnx/structure.h"

namespace ortlane::fuzz {

/// Reads a model, whose external data is a file of zeros, and puts it together again in each way
/// that a load does. `bytes` must outlive the result.
Structure take_apart(std::string_view bytes, Subgraphs subgraphs);

/// Whether a load would report this as the model's fault, or leave the model to ONNX Runtime.
bool blames_the_model(const Error& error);

}  // namespace ortlane::fuzz
