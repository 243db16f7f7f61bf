#pragma once

// Hand-written ways of driving ONNX Runtime, which some parts compare ortlane with.

#include <cstdint>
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
StartLoop bound_loop_baseline(const std::filesystem::path& file, Device* device,
                              const std::map<std::string, std::string>& state);

/// Stock ONNX Runtime under the data path that chess engines build by hand: a pool of pinned slots,
/// packed planes, a stream each for uploads, compute and downloads, and one mutex around the
/// queueing. A call takes the masks, then the values, of up to `max_rows` positions. Its results
/// are read in place: they hold their slot, and must go before the baseline does.
RunFunction three_stream_baseline(const std::filesystem::path& file, Device& device,
                                  std::int64_t max_rows);

}  // namespace ortlane
