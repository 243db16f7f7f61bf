#pragma once

#include <shared_mutex>

namespace ortlane {

/// CUDA fails any wait on the whole device while a stream is being captured, and opening or
/// closing a session makes such waits. Those hold this lock shared; a capture holds it alone.
inline std::shared_mutex& capture_lock() {
  static auto* const lock = new std::shared_mutex;  // Never destroyed: static models use it late.
  return *lock;
}

}  // namespace ortlane
