#pragma once

#include <memory>

#include "ortlane/options.h"
#include "runtime/session.h"

namespace ortlane {

std::unique_ptr<Provider> cpu_provider(const Options& options);

/// Throws `unavailable`, naming what is missing and the fix.
std::unique_ptr<Provider> cuda_provider(const Options& options, int index);
/// The same, with TensorRT for the blueprints that ask for it.
std::unique_ptr<Provider> tensorrt_provider(const Options& options, int index);

/// Any other that `options.provider` names: built into ONNX Runtime, or from a plugin.
std::unique_ptr<Provider> named_provider(const Options& options);

}  // namespace ortlane
