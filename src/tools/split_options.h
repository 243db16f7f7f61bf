#pragma once

#include "ortlane/options.h"

namespace ortlane {

/// The options that say how calls are scheduled, which a `Pipeline` takes.
Options pipeline_options(const Options& options);

/// The options that load a file as it is: with its own ports, and a run for each call.
Options loading_options(const Options& options);

/// For the graph that plain ONNX Runtime runs: not rewritten, converted, tuned or given to
/// TensorRT.
Options as_published(Options options);

}  // namespace ortlane
