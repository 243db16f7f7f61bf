#pragma once

// NVIDIA's run-time compiler, loaded at run time. It includes no CUDA header.

#include <string>
#include <vector>

#include "device/kernel.h"
#include "platform/library.h"

namespace ortlane::cuda {

class Nvrtc {
 public:
  /// The newest copy that the process has loaded and a driver of this version can follow. Throws
  /// `unavailable`, with the command that installs one.
  static Nvrtc find(int driver_version);

  std::filesystem::path path() const { return library_.path(); }
  /// Such as "13.0".
  std::string version() const;

  /// Those that it makes machine code for, in ascending order.
  std::vector<int> architectures() const;

  /// Machine code for an architecture, such as 90. For one that is newer than this NVRTC, PTX.
  std::string compile(const Kernel& kernel, int architecture) const;

 private:
  explicit Nvrtc(platform::Library library) : library_(library) {}

  template <class... Arguments>
  int try_call(const char* name, Arguments... arguments) const;
  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const;
  void load_builtins() const;
  int nearest_architecture(int architecture) const;
  std::string read(void* program, const std::string& product) const;

  platform::Library library_;
};

}  // namespace ortlane::cuda
