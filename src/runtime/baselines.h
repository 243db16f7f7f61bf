#pragma once

// Plain ONNX Runtime, driven the way its users drive it: the baselines of benchmarks and tests.

#include <functional>

#include "core/request.h"
#include "device/device.h"
#include "ortlane/options.h"
#include "ortlane/value.h"
#include "runtime/model_source.h"

namespace ortlane {

/// Host tensors in, all outputs out, as results that the caller owns.
using RunFunction = std::function<Outputs(const Inputs&)>;

/// `Run` on one session, from any number of threads, with ONNX Runtime's defaults and its own
/// memory. `device` is null for the CPU and for a named provider. In TensorRT's place it uses CUDA.
/// `signature`, if given, receives the model's.
RunFunction plain_baseline(const ModelSource& source, const Options& options, Device* device,
                           Signature* signature = nullptr);

/// Pinned buffers, I/O binding on a user stream, and ONNX Runtime's own CUDA graph. It serves the
/// shapes of one example, on the thread that made it. Throws if ONNX Runtime refuses the model.
RunFunction expert_baseline(const ModelSource& source, const Options& options, Device& device,
                            const Inputs& example, const Outputs& example_results);

}  // namespace ortlane
