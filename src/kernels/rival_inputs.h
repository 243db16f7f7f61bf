#pragma once

#include "core/request.h"
#include "ortlane/options.h"

namespace ortlane {

/// What stock ONNX Runtime is fed where ortlane is fed `ours`: each preprocessor's result, made on
/// the host, and the constants. `published` is the file's own signature.
Inputs baseline_inputs(const Signature& published, const Options& options, const Inputs& ours);

}  // namespace ortlane
