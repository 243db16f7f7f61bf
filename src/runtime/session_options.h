#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/text.h"
#include "ortlane/options.h"
#include "runtime/ort.h"
#include "runtime/session.h"

namespace ortlane::ort {

using Settings = std::map<std::string, std::string>;

/// Keys and values side by side, as the C API takes them. They point into the settings.
struct SettingLists {
  explicit SettingLists(const Settings& settings) {
    for (const auto& [key, value] : settings) {
      keys.push_back(key.c_str());
      values.push_back(value.c_str());
    }
  }

  std::vector<const char*> keys;
  std::vector<const char*> values;
};

/// Runs `action`, and blames its failure on the user's option.
template <class Action>
void apply(ErrorCode code, const std::string& option, const Action& action) {
  try {
    check(action());
  } catch (const Error& failure) {
    throw Error(code, format("ONNX Runtime refuses {}: {}", option, failure.what()),
                failure.ort_status());
  }
}

/// What the user asked of ONNX Runtime itself, and nothing of ours.
Owned<OrtSessionOptions> session_options(const Options& options);

/// The user's options for the CUDA provider, on the GPU `index`.
Settings cuda_settings(const Options& options, int index);

void append_cuda(OrtSessionOptions* to, const Settings& settings,
                 std::optional<StreamHandle> stream);
void append_tensorrt(OrtSessionOptions* to, const Settings& settings,
                     std::optional<StreamHandle> stream);

struct SharedWeight {
  Tensor memory;
  Owned<OrtValue> value;
};

/// Returns what must outlive the session.
std::vector<SharedWeight> apply_spec(const SessionSpec& spec, OrtSessionOptions* to);

Owned<OrtSession> create_session(const ModelSource& source, OrtSessionOptions* options);

/// For runs that only queue their work.
Owned<OrtRunOptions> unsynchronized_run_options();

}  // namespace ortlane::ort
