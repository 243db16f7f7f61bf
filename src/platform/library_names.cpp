#include "platform/library_names.h"

#include <algorithm>
#include <array>

#include "core/text.h"
#include "platform/system.h"

namespace ortlane::platform {
namespace {

struct LibraryNames {
  KnownLibrary library;
  std::string_view on_linux;
  std::string_view on_windows;
};

// {0} is the major version, and {1} the minor one.
constexpr std::array kLibraryNames{
    LibraryNames{KnownLibrary::onnxruntime, "libonnxruntime.so.1", "onnxruntime.dll"},
    LibraryNames{KnownLibrary::cuda_driver, "libcuda.so.1", "nvcuda.dll"},
    LibraryNames{KnownLibrary::cuda_runtime, "libcudart.so.{0}", "cudart64_{0}.dll"},
    LibraryNames{KnownLibrary::cublas, "libcublas.so.{0}", "cublas64_{0}.dll"},
    LibraryNames{KnownLibrary::cublas_lt, "libcublasLt.so.{0}", "cublasLt64_{0}.dll"},
    LibraryNames{KnownLibrary::cudnn, "libcudnn.so.{0}", "cudnn64_{0}.dll"},
    LibraryNames{KnownLibrary::cufft, "libcufft.so.{0}", "cufft64_{0}.dll"},
    LibraryNames{KnownLibrary::cufile, "libcufile.so.0", "cufile.dll"},  // Linux only, so far.
    LibraryNames{KnownLibrary::nvrtc, "libnvrtc.so.{0}", "nvrtc64_{0}0_0.dll"},
    LibraryNames{KnownLibrary::nvrtc_builtins, "libnvrtc-builtins.so.{0}.{1}",
                 "nvrtc-builtins64_{0}{1}.dll"},
    LibraryNames{KnownLibrary::tensorrt, "libnvinfer.so.{0}", "nvinfer_{0}.dll"},
    LibraryNames{KnownLibrary::tensorrt_plugins, "libnvinfer_plugin.so.{0}",
                 "nvinfer_plugin_{0}.dll"},
};

}  // namespace

std::string library_name(KnownLibrary library, int major, int minor) {
  const LibraryNames& names = *std::ranges::find(kLibraryNames, library, &LibraryNames::library);
  return format_arguments(kIsWindows ? names.on_windows : names.on_linux,
                          fmt::make_format_args(major, minor));
}

std::optional<int> major_version_in(std::string_view name, KnownLibrary library) {
  constexpr int kLastMajor = 99;
  for (int major = 1; major <= kLastMajor; ++major) {
    if (name == library_name(library, major)) return major;
  }
  return std::nullopt;
}

std::string library_file(std::string_view stem) {
  return kIsWindows ? format("{}.dll", stem) : format("lib{}.so", stem);
}

bool is_nvidia_library(std::string_view name) {
  if (name == library_name(KnownLibrary::cuda_driver)) return false;
  if (name.starts_with("lib")) name.remove_prefix(3);
  return name.starts_with("cu") || name.starts_with("nv");
}

}  // namespace ortlane::platform
