#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "device/device.h"

namespace ortlane {

/// One of NVIDIA's libraries that ONNX Runtime's CUDA provider uses.
struct CudaLibrary {
  std::string name;
  bool required = true;
  std::filesystem::path path{};  ///< Empty if it was not found.
};

struct CudaLibraries {
  int cuda_major = 0;  ///< What the provider was built for; 0 if that cannot be told.
  std::vector<CudaLibrary> libraries;
  std::vector<std::string> searched;
};

/// Loads each library, so that the provider finds it by name. A copy that the process already has,
/// such as PyTorch's, comes first; then pip's; then the system's. Throws `unavailable` if the
/// runtime has no CUDA provider.
CudaLibraries load_cuda_libraries();

/// The name of the cuDNN that ONNX Runtime uses.
std::string cudnn_name();

/// Loads one more from the same places, by its `platform::library_name`.
/// Returns its path, which is empty if it was not found.
std::filesystem::path load_nvidia_library(const std::string& name);

/// Loads what the TensorRT provider needs besides, and returns TensorRT's version. Throws
/// `unavailable`, naming what is missing.
std::string load_tensorrt();

/// Throws `unavailable` if a required library is missing, or the driver is too old for them.
void check_cuda_libraries(const CudaLibraries& found, int driver_version);

/// What a cuBLAS and a cuDNN handle take of the device, measured at the first call.
std::size_t library_handle_bytes(Device& device);

}  // namespace ortlane
