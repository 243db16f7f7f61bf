#pragma once

// The GPUs of Direct3D 12, for ONNX Runtime's DirectML provider. Linux has none.

#include <cstddef>
#include <string>
#include <vector>

#include "platform/library.h"

namespace ortlane::platform {

struct GraphicsAdapter {
  std::string name;
  /// Its own memory. For a GPU that has next to none, what it may take of the host's.
  std::size_t memory_bytes = 0;
};

/// The fastest first, and without the software renderer.
std::vector<GraphicsAdapter> graphics_adapters();

/// Neither is ever released.
struct DirectMlDevice {
  void* device = nullptr;  ///< An `IDMLDevice`.
  void* queue = nullptr;   ///< An `ID3D12CommandQueue`.
};

/// On one of `graphics_adapters`. `directml` is DirectML.dll. Throws `unavailable`.
DirectMlDevice create_directml_device(std::size_t adapter, const Library& directml);

}  // namespace ortlane::platform
