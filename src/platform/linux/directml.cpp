#include "platform/directml.h"

#include "core/text.h"

namespace ortlane::platform {

std::vector<GraphicsAdapter> graphics_adapters() { return {}; }

DirectMlDevice create_directml_device(std::size_t /*adapter*/, const Library& /*directml*/) {
  fail(ErrorCode::unavailable, "DirectML needs Windows.");
}

}  // namespace ortlane::platform
