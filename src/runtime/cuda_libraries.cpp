#include "runtime/cuda_libraries.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <mutex>

#include "core/text.h"
#include "platform/library.h"
#include "platform/process.h"
#include "runtime/loader.h"

namespace ortlane {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRuntimePrefix = "libcudart.so.";
constexpr std::string_view kTensorRtPackage = "tensorrt_libs";

/// pip puts each library in nvidia/NAME/lib.
std::vector<fs::path> pip_folders() {
  auto packages = package_folders();
  const fs::path beside_runtime = runtime_info().path.parent_path().parent_path().parent_path();
  if (std::ranges::find(packages, beside_runtime) == packages.end()) {
    packages.insert(packages.begin(), beside_runtime);
  }
  std::vector<fs::path> folders;
  folders.reserve(packages.size());
  for (const auto& folder : packages) folders.push_back(folder / "nvidia");
  return folders;
}

std::vector<fs::path> toolkit_folders() {
  std::vector<fs::path> folders;
  for (const char* name : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const auto home = platform::environment(name)) folders.push_back(fs::path(*home) / "lib64");
  }
  folders.emplace_back("/usr/local/cuda/lib64");
  return folders;
}

/// The median of a few tries, since other threads and processes allocate meanwhile.
std::size_t measure_cublas_handle(Device& device) {
  const auto cublas =
      platform::Library::loaded(format("libcublas.so.{}", load_cuda_libraries().cuda_major));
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

fs::path load_nvidia_library(const std::string& name) {
  if (const auto present = platform::Library::loaded(name)) return present->path();
  std::vector<fs::path> candidates;
  for (const auto& nvidia : pip_folders()) {
    for (const auto& package : entries_starting(nvidia, "")) {
      candidates.push_back(package / "lib" / name);
    }
    candidates.push_back(nvidia.parent_path() / kTensorRtPackage / name);
  }
  candidates.emplace_back(name);
  for (const auto& folder : toolkit_folders()) candidates.push_back(folder / name);
  for (const auto& candidate : candidates) {
    if (const auto library = platform::Library::open(candidate.string())) return library->path();
  }
  return {};
}

CudaLibraries load_cuda_libraries() {
  const RuntimeInfo& runtime = runtime_info();
  if (!runtime.has_cuda) {
    fail(ErrorCode::unavailable,
         "The ONNX Runtime in {} has no CUDA provider. Replace it: `pip uninstall -y onnxruntime "
         "onnxruntime-gpu && pip install \"onnxruntime-gpu[cuda,cudnn]\"`.",
         runtime.path.string());
  }
  CudaLibraries found;
  const auto add = [&](const std::string& name, bool required) {
    if (std::ranges::find(found.libraries, name, &CudaLibrary::name) != found.libraries.end())
      return;
    found.libraries.push_back({name, required, load_nvidia_library(name)});
  };
  for (const auto& name : platform::needed_libraries(runtime.path.parent_path() /
                                                     "libonnxruntime_providers_cuda.so")) {
    if (name.starts_with(kRuntimePrefix)) {
      std::from_chars(name.data() + kRuntimePrefix.size(), name.data() + name.size(),
                      found.cuda_major);
    }
    if (name != "libcuda.so.1" && (name.starts_with("libcu") || name.starts_with("libnv"))) {
      add(name, true);
    }
  }
  // Newer providers open these by name, at the first operator that needs one.
  add("libcudnn.so.9", true);
  if (found.cuda_major > 0) {
    add(format("libnvrtc.so.{}", found.cuda_major), false);
    add(format("libcufft.so.{}", found.cuda_major - 1), false);
  }
  // Our own kernels can do with either NVRTC, where the provider's is missing.
  const auto has_nvrtc = [](const CudaLibrary& library) {
    return library.name.starts_with("libnvrtc.") && !library.path.empty();
  };
  if (std::ranges::none_of(found.libraries, has_nvrtc)) {
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12"}) load_nvidia_library(name);
  }
  for (const auto& folder : pip_folders()) found.searched.push_back((folder / "*/lib").string());
  found.searched.emplace_back("the system's library path");
  for (const auto& folder : toolkit_folders()) found.searched.push_back(folder.string());
  return found;
}

std::string load_tensorrt() {
  const RuntimeInfo& runtime = runtime_info();
  const auto needed = platform::needed_libraries(runtime.path.parent_path() /
                                                 "libonnxruntime_providers_tensorrt.so");
  const auto core = std::ranges::find_if(
      needed, [](const std::string& name) { return name.starts_with("libnvinfer.so."); });
  if (core == needed.end()) {
    fail(ErrorCode::unavailable,
         "TensorRT needs libonnxruntime_providers_tensorrt.so, which the ONNX Runtime in {} lacks, "
         "and libnvinfer.so.10. Replace it: `pip uninstall -y onnxruntime onnxruntime-gpu && pip "
         "install \"onnxruntime-gpu[cuda,cudnn]\" \"tensorrt<11\"`.",
         runtime.path.string());
  }
  const CudaLibraries cuda = load_cuda_libraries();
  const std::string major = core->substr(core->rfind('.') + 1);
  std::vector<std::string> missing;
  for (const auto& name : needed) {
    if (name.starts_with("libnv") && load_nvidia_library(name).empty()) missing.push_back(name);
  }
  if (!missing.empty()) {
    fail(ErrorCode::unavailable,
         "ONNX Runtime {} needs {} to use TensorRT. Install what is missing: `pip install "
         "\"tensorrt-cu{}-libs=={}.*\"`. Looked in pip's {} folder, and in:\n  {}",
         runtime.version, join(missing), cuda.cuda_major, major, kTensorRtPackage,
         join(cuda.searched, "\n  "));
  }
  load_nvidia_library("libnvinfer_plugin.so." + major);  // The provider opens it by name.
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
