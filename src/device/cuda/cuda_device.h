#pragma once

// What the rest of ortlane sees of CUDA. It includes no CUDA header.

#include <string>
#include <vector>

#include "device/device.h"

namespace ortlane::cuda {

/// Each of these throws `unavailable`, with the cause and the fix, without a driver or a GPU.
Device& open_device(int index);
/// The same, or null if `location` is not CUDA's.
inline Device* device_at(Location location) {
  return location.kind == Location::Kind::cuda ? &open_device(location.index) : nullptr;
}
/// Makes no context on any of them.
std::vector<std::string> device_names();
/// The newest CUDA that the driver supports, such as 13000 for 13.0.
int driver_version();

}  // namespace ortlane::cuda
