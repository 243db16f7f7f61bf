#pragma once

#include <cstdint>
#include <optional>

#include "device/kernel.h"

namespace ortlane {

struct StftSettings {
  std::int64_t step = 1;
  std::optional<std::int64_t> length{};  ///< It may be left out if there is a window.
  bool has_window = false;
  bool onesided = true;
};

/// ONNX Runtime's own STFT on the host, with the frames shared among up to `threads` threads. The
/// feeds are the signal and the window, in float32.
KernelOp stft_on_threads(const StftSettings& settings, int threads);

}  // namespace ortlane
