#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ortlane::platform {

/// The libraries that ortlane looks for at run time. One table has their names on each system.
enum class KnownLibrary {
  onnxruntime,
  cuda_driver,
  cuda_runtime,
  cublas,
  cublas_lt,
  cudnn,
  cufft,
  cufile,
  nvrtc,
  nvrtc_builtins,
  tensorrt,
  tensorrt_plugins,
};

/// Such as "libcudnn.so.9" or "cudnn64_9.dll". A name takes as much of the version as it has.
std::string library_name(KnownLibrary library, int major = 0, int minor = 0);

/// The major version in `name`, if that is a name of `library`.
std::optional<int> major_version_in(std::string_view name, KnownLibrary library);

/// The file of a library without a version: "libSTEM.so" or "STEM.dll".
std::string library_file(std::string_view stem);

/// Whether `name` is one of NVIDIA's libraries, other than the driver.
bool is_nvidia_library(std::string_view name);

}  // namespace ortlane::platform
