#pragma once

// Loads and launches generated kernels. It includes no CUDA header.

#include <span>
#include <string>

#include "device/device.h"

namespace ortlane::cuda {

struct DeviceTraits {
  int architecture = 0;  ///< Such as 90.
  int multiprocessors = 0;
  int shared_bytes = 0;  ///< The most that a block can have.
};

DeviceTraits traits_of(int index);

struct LaunchShape {
  unsigned blocks = 1;
  unsigned threads = 1;
  unsigned shared_bytes = 0;
};

/// One kernel on a GPU. Unloading it may wait on the whole device.
class Module : NonCopyable {
 public:
  Module(Device& device, const std::string& image, const std::string& name, LaunchShape shape);
  ~Module();

  /// `arguments` are the kernel's one parameter. With `overlaps`, which needs sm_90, the kernel may
  /// start once the one before it in the stream allows that, and must wait for its results itself.
  void launch(std::span<const std::uint64_t> arguments, bool overlaps, StreamHandle stream) const;

 private:
  void unload() noexcept;

  Device& device_;
  LaunchShape shape_;
  void* module_ = nullptr;
  void* function_ = nullptr;
};

}  // namespace ortlane::cuda
