#pragma once

#include <map>
#include <optional>
#include <string>

#include "ortlane/options.h"
#include "runtime/model_source.h"
#include "runtime/ort.h"

namespace ortlane::ort {

using Settings = std::map<std::string, std::string>;

/// What the user asked of ONNX Runtime itself, and nothing of ours.
Owned<OrtSessionOptions> session_options(const Options& options);

/// The user's options for the CUDA provider, on the GPU `index`.
Settings cuda_settings(const Options& options, int index);

void append_cuda(OrtSessionOptions* to, const Settings& settings,
                 std::optional<StreamHandle> stream);

Owned<OrtSession> create_session(const ModelSource& source, OrtSessionOptions* options);

/// For runs that only queue their work.
Owned<OrtRunOptions> unsynchronized_run_options();

}  // namespace ortlane::ort
