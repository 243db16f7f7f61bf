#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "runtime/baselines.h"

namespace ortlane {

/// Starts a loop from its first state and its constant inputs, and returns its step.
using StartLoop = std::function<RunFunction(const Inputs& start)>;

/// Stock ONNX Runtime's I/O binding, as a decoding loop is written by hand. Constant inputs go to
/// the device once. Each output in `state` stays there, and is bound as its input for the next
/// step, which returns the other outputs on the host. `device` is null for the CPU.
StartLoop bound_loop_rival(const std::filesystem::path& file, Device* device,
                           const std::map<std::string, std::string>& state);

}  // namespace ortlane
