#pragma once

#include <cstddef>

namespace ortlane::platform {

/// Bytes of this process in physical memory.
struct ResidentMemory {
  std::size_t now = 0;
  std::size_t peak = 0;
  std::size_t anonymous = 0;  ///< The part of `now` that no file backs.
};
ResidentMemory resident_memory();
void reset_resident_peak();

}  // namespace ortlane::platform
