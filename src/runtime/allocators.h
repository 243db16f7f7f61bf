#pragma once

#include <vector>

#include "device/device.h"
#include "runtime/ort.h"

namespace ortlane::ort {

/// How ONNX Runtime names the memory at `location`. It lives until the process ends.
const OrtMemoryInfo* memory_info(Location location);

/// While this lives, a new session with `session.use_env_allocators` takes allocators that follow
/// `MemoryScope`, and keeps them. They are withdrawn afterwards because the environment may be
/// shared with the program's own sessions.
class OfferedAllocators {
 public:
  /// `device` is null for the CPU.
  explicit OfferedAllocators(Device* device);
  OfferedAllocators(const OfferedAllocators&) = delete;
  OfferedAllocators& operator=(const OfferedAllocators&) = delete;
  ~OfferedAllocators();

  struct Allocator;

 private:
  void withdraw() noexcept;

  std::vector<Allocator*> offered_;
};

}  // namespace ortlane::ort
