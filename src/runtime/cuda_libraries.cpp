#include "runtime/cuda_libraries.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "core/text.h"
#include "platform/folders.h"
#include "platform/library.h"
#include "platform/library_names.h"
#include "platform/system.h"
#include "runtime/loader.h"

namespace ortlane {
namespace {

namespace fs = std::filesystem;

using platform::KnownLibrary;
using platform::library_name;

constexpr int kCudnnMajor = 9;

/// The package folders in which pip may have put NVIDIA's libraries.
std::vector<fs::path> pip_folders() {
  auto packages = package_folders();
  const fs::path beside_runtime = runtime_info().path.parent_path().parent_path().parent_path();
  if (std::ranges::find(packages, beside_runtime) == packages.end()) {
    packages.insert(packages.begin(), beside_runtime);
  }
  return packages;
}

/// cuDNN opens its parts by name, and Windows does not look for them beside it.
void load_cudnn_parts(const fs::path& cudnn) {
  if (!platform::kIsWindows || cudnn.empty()) return;
  for (const fs::path& part : platform::entries_starting(cudnn.parent_path(), "cudnn_")) {
    if (part.extension() == cudnn.extension()) platform::Library::open(part);
  }
}

/// The median of a few tries, since other threads and processes allocate meanwhile.
std::size_t measure_cublas_handle(Device& device) {
  const auto cublas = platform::Library::loaded(
      library_name(KnownLibrary::cublas, load_cuda_libraries().cuda_major));
  if (!cublas) return 0;
  const DeviceGuard current(device);
  const std::shared_lock no_capture(capture_lock());
  std::array<std::size_t, 5> taken{};
  for (std::size_t& bytes : taken) {
    void* handle = nullptr;
    const std::size_t before = device.free_bytes();
    if (cublas->function<int(void**)>("cublasCreate_v2")(&handle) != 0) continue;
    bytes = before - std::min(before, device.free_bytes());
    cublas->function<int(void*)>("cublasDestroy_v2")(handle);
  }
  std::ranges::sort(taken);
  return taken[taken.size() / 2];
}

}  // namespace

std::size_t library_handle_bytes(Device& device) {
  static std::mutex mutex;
  static auto* const measured = new std::map<Device*, std::size_t>;
  const std::lock_guard lock(mutex);
  std::size_t& bytes = (*measured)[&device];
  if (bytes == 0) bytes = measure_cublas_handle(device);
  // A cuDNN handle makes streams. The driver keeps their memory for reuse when they are destroyed,
  // so it cannot be measured in the same way.
  constexpr std::size_t kCudnnHandleBytes = std::size_t{8} << 20U;
  return bytes + kCudnnHandleBytes;
}

std::string cudnn_name() { return library_name(KnownLibrary::cudnn, kCudnnMajor); }

fs::path load_nvidia_library(const std::string& name) {
  if (const auto present = platform::Library::loaded(name)) return present->path();
  std::vector<fs::path> candidates;
  const fs::path file = path_from_utf8(name);
  for (const auto& packages : pip_folders()) {
    for (const auto& folder : platform::nvidia_folders_in(packages)) {
      candidates.push_back(folder / file);
    }
  }
  candidates.push_back(file);
  for (const auto& folder : platform::cuda_toolkit_folders()) candidates.push_back(folder / file);
  for (const auto& candidate : candidates) {
    if (const auto library = platform::Library::open(candidate)) return library->path();
  }
  return {};
}

CudaLibraries load_cuda_libraries() {
  const RuntimeInfo& runtime = runtime_info();
  if (!runtime.has_cuda) {
    fail(ErrorCode::unavailable,
         "The ONNX Runtime in {} has no CUDA provider. Replace it: `pip uninstall -y onnxruntime "
         "onnxruntime-gpu && pip install \"onnxruntime-gpu[cuda,cudnn]\"`.",
         to_utf8(runtime.path));
  }
  CudaLibraries found;
  const auto add = [&](const std::string& name, bool required) {
    if (std::ranges::find(found.libraries, name, &CudaLibrary::name) != found.libraries.end())
      return;
    found.libraries.push_back({name, required, load_nvidia_library(name)});
  };
  for (const auto& name : platform::needed_libraries(provider_library("cuda"))) {
    // On Windows the CUDA runtime is linked statically, but cuBLAS has the same major version.
    for (const KnownLibrary library : {KnownLibrary::cuda_runtime, KnownLibrary::cublas}) {
      found.cuda_major = platform::major_version_in(name, library).value_or(found.cuda_major);
    }
    if (platform::is_nvidia_library(name)) add(name, true);
  }
  // Newer providers open these by name, at the first operator that needs one.
  add(cudnn_name(), true);
  load_cudnn_parts(std::ranges::find(found.libraries, cudnn_name(), &CudaLibrary::name)->path);
  if (found.cuda_major > 0) {
    add(library_name(KnownLibrary::nvrtc, found.cuda_major), false);
    add(library_name(KnownLibrary::cufft, found.cuda_major - 1), false);
  }
  // Our own kernels can do with either NVRTC, where the provider's is missing.
  const auto has_nvrtc = [](const CudaLibrary& library) {
    return !library.path.empty() && platform::major_version_in(library.name, KnownLibrary::nvrtc);
  };
  if (std::ranges::none_of(found.libraries, has_nvrtc)) {
    for (const int major : {13, 12}) load_nvidia_library(library_name(KnownLibrary::nvrtc, major));
  }
  for (const auto& folder : pip_folders()) found.searched.push_back(to_utf8(folder / "nvidia"));
  found.searched.emplace_back("the system's library path");
  for (const auto& folder : platform::cuda_toolkit_folders()) {
    found.searched.push_back(to_utf8(folder));
  }
  return found;
}

std::string load_tensorrt() {
  const RuntimeInfo& runtime = runtime_info();
  const fs::path provider = provider_library("tensorrt");
  const auto needed = platform::needed_libraries(provider);
  const auto major_of = [](const std::string& name) {
    return platform::major_version_in(name, KnownLibrary::tensorrt).value_or(0);
  };
  const auto core = std::ranges::find_if(needed, major_of);
  if (core == needed.end()) {
    fail(ErrorCode::unavailable,
         "TensorRT needs {}, which the ONNX Runtime in {} lacks, "
         "and {}. Replace it: `pip uninstall -y onnxruntime onnxruntime-gpu && pip "
         "install \"onnxruntime-gpu[cuda,cudnn]\" \"tensorrt<11\"`.",
         to_utf8(provider.filename()), to_utf8(runtime.path),
         library_name(KnownLibrary::tensorrt, 10));
  }
  const CudaLibraries cuda = load_cuda_libraries();
  const int major = major_of(*core);
  std::vector<std::string> missing;
  for (const auto& name : needed) {
    if (platform::is_nvidia_library(name) && load_nvidia_library(name).empty())
      missing.push_back(name);
  }
  if (!missing.empty()) {
    fail(ErrorCode::unavailable,
         "ONNX Runtime {} needs {} to use TensorRT. Install what is missing: `pip install "
         "\"tensorrt-cu{}-libs=={}.*\"`. Looked in pip's tensorrt_libs folder, and in:\n  {}",
         runtime.version, join(missing), cuda.cuda_major, major, join(cuda.searched, "\n  "));
  }
  // The provider opens it by name.
  load_nvidia_library(library_name(KnownLibrary::tensorrt_plugins, major));
  const auto library = platform::Library::loaded(*core);
  const auto number = [&](const char* name) {
    auto* const function = library ? library->function<std::int32_t()>(name) : nullptr;
    return function != nullptr ? function() : 0;
  };
  const int version = number("getInferLibVersion");
  if (version == 0) fail(ErrorCode::unavailable, "{} is not TensorRT's library.", *core);
  return format("{}.{}.{}.{}", version / 10000, version / 100 % 100, version % 100,
                number("getInferLibBuildVersion"));
}

void check_cuda_libraries(const CudaLibraries& found, int driver_version) {
  std::vector<std::string> missing;
  for (const auto& library : found.libraries) {
    if (library.required && library.path.empty()) missing.push_back(library.name);
  }
  const std::string& version = runtime_info().version;
  if (!missing.empty()) {
    fail(ErrorCode::unavailable,
         "ONNX Runtime {} needs {} to use the GPU. Install what is missing: `pip install "
         "\"onnxruntime-gpu[cuda,cudnn]=={}\"`. Looked in:\n  {}",
         version, join(missing), version, join(found.searched, "\n  "));
  }
  if (driver_version / 1000 < found.cuda_major) {
    fail(ErrorCode::unavailable,
         "ONNX Runtime {} needs CUDA {}, but the NVIDIA driver supports only {}.{}. Update the "
         "driver, or install an onnxruntime-gpu that was built for CUDA {}.",
         version, found.cuda_major, driver_version / 1000, driver_version % 1000 / 10,
         driver_version / 1000);
  }
}

}  // namespace ortlane
