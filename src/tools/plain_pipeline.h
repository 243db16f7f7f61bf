#pragma once

#include <filesystem>
#include <vector>

#include "runtime/baselines.h"

namespace ortlane {

/// A pipeline as plain ONNX Runtime's users run it: a `plain_baseline` for each file, one after
/// another, with their values on the host. They are wired as a `Pipeline` with `options` is.
/// `signature` receives that of the whole.
RunFunction plain_pipeline(const std::vector<std::filesystem::path>& files, const Options& options,
                           Device* device, Signature& signature);

}  // namespace ortlane
