#pragma once

#include <shared_mutex>

namespace ortlane {

/// Opening or closing a session waits on the whole device, and holds this lock shared. A capture
/// holds it alone, unless `Device::isolates_captures`.
inline std::shared_mutex& capture_lock() {
  static auto* const lock = new std::shared_mutex;  // Never destroyed: static models use it late.
  return *lock;
}

}  // namespace ortlane
