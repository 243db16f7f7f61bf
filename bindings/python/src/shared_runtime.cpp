// Python's `onnxruntime` module exports no C API, but hands it to any library of custom operators.
// ortlane/_runtime.py registers this module as one, to get it.

#include <nanobind/nanobind.h>

#include "ortlane/error.h"
#include "ortlane/runtime.h"

struct OrtSessionOptions;
struct OrtStatus;

// NOLINTNEXTLINE(readability-identifier-naming): ONNX Runtime looks it up by this name.
extern "C" NB_EXPORT OrtStatus* RegisterCustomOps(OrtSessionOptions* /*options*/,
                                                  const OrtApiBase* base) {
  try {
    ortlane::use_runtime(base);
  } catch (const ortlane::Error&) {  // NOLINT(bugprone-empty-catch)
    // It is too old, or another copy is in use already. The load that follows deals with either.
  }
  return nullptr;
}
