#pragma once

#include <map>
#include <optional>
#include <string>

#include "ortlane/options.h"
#include "runtime/ort.h"
#include "runtime/session.h"

namespace ortlane::ort {

using Settings = std::map<std::string, std::string>;

/// What the user asked of ONNX Runtime itself, and nothing of ours.
Owned<OrtSessionOptions> session_options(const Options& options);

/// The user's options for the CUDA provider, on the GPU `index`.
Settings cuda_settings(const Options& options, int index);

void append_cuda(OrtSessionOptions* to, const Settings& settings,
                 std::optional<StreamHandle> stream);

struct SharedWeight {
  Tensor memory;
  Owned<OrtValue> value;
};

/// Returns what must outlive the session.
std::vector<SharedWeight> apply_blueprint(const Blueprint& blueprint, OrtSessionOptions* to);

Owned<OrtSession> create_session(const ModelSource& source, OrtSessionOptions* options);

/// For runs that only queue their work.
Owned<OrtRunOptions> unsynchronized_run_options();

}  // namespace ortlane::ort
