#include "device/cuda/nvrtc.h"

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "core/errors.h"
#include "core/text.h"
#include "platform/library_names.h"

// nvrtc.h is not among the build's dependencies, so each call passes exactly the types it declares.

namespace ortlane::cuda {
namespace {

constexpr int kNewestMajor = 13;
constexpr int kOldestMajor = 12;

}  // namespace

template <class... Arguments>
int Nvrtc::try_call(const char* name, Arguments... arguments) const {
  auto* function = library_.function<int(Arguments...)>(name);
  if (function == nullptr) {
    fail(ErrorCode::unavailable, "{} has no {}. Reinstall it.", to_utf8(path()), name);
  }
  return function(arguments...);
}

template <class... Arguments>
void Nvrtc::call(const char* name, Arguments... arguments) const {
  if (const int result = try_call(name, arguments...); result != 0) {
    fail(ErrorCode::runtime, "{} of {} failed with error {}.", name, to_utf8(path()), result);
  }
}

Nvrtc Nvrtc::find(int driver_version) {
  const int newest = std::clamp(driver_version / 1000, kOldestMajor, kNewestMajor);
  for (int major = newest; major >= kOldestMajor; --major) {
    const std::string name = platform::library_name(platform::KnownLibrary::nvrtc, major);
    if (const auto library = platform::Library::loaded(name)) {
      const Nvrtc nvrtc(*library);
      nvrtc.load_builtins();
      return nvrtc;
    }
  }
  fail(ErrorCode::unavailable,
       "On a GPU, ortlane's own kernels need {}, which was not found. Install it: "
       "`pip install \"{}\"`.",
       platform::library_name(platform::KnownLibrary::nvrtc, newest),
       newest == kOldestMajor ? "nvidia-cuda-nvrtc-cu12" : "nvidia-cuda-nvrtc==13.*");
}

std::string Nvrtc::version() const {
  int major = 0;
  int minor = 0;
  call("nvrtcVersion", &major, &minor);
  return format("{}.{}", major, minor);
}

/// NVRTC opens them by name, and pip's folder is on no search path.
void Nvrtc::load_builtins() const {
  int major = 0;
  int minor = 0;
  call("nvrtcVersion", &major, &minor);
  const std::string name =
      platform::library_name(platform::KnownLibrary::nvrtc_builtins, major, minor);
  platform::Library::open(path().parent_path() / path_from_utf8(name));
}

std::vector<int> Nvrtc::architectures() const {
  int count = 0;
  call("nvrtcGetNumSupportedArchs", &count);
  std::vector<int> known(count);
  call("nvrtcGetSupportedArchs", known.data());
  return known;
}

int Nvrtc::nearest_architecture(int architecture) const {
  const std::vector<int> known = architectures();
  const auto newer = std::ranges::upper_bound(known, architecture);
  if (newer == known.begin()) {
    fail(ErrorCode::unavailable,
         "{} cannot compile for this GPU (sm_{}). Use ONNX Runtime and NVRTC for CUDA 12.",
         to_utf8(path()), architecture);
  }
  return *std::prev(newer);
}

std::string Nvrtc::read(void* program, const std::string& product) const {
  std::size_t bytes = 0;
  call(format("nvrtcGet{}Size", product).c_str(), program, &bytes);
  std::string content(bytes, '\0');
  call(format("nvrtcGet{}", product).c_str(), program, content.data());
  return content;
}

std::string Nvrtc::compile(const Kernel& kernel, int architecture) const {
  const int target = nearest_architecture(architecture);
  const bool known = target == architecture;
  // Only sm_90a has wgmma.
  const std::string target_option = format("--gpu-architecture={}_{}{}", known ? "sm" : "compute",
                                           target, architecture == 90 && known ? "a" : "");
  // A fused multiply-add would round differently from the kernel's CPU reference.
  const std::array options{target_option.c_str(), "--std=c++20", "--fmad=false",
                           "--device-as-default-execution-space"};

  void* program = nullptr;
  const char* const* no_headers = nullptr;
  call("nvrtcCreateProgram", &program, kernel.source.c_str(), kernel.name.c_str(), 0, no_headers,
       no_headers);
  const auto destroy = [this](void** made) {
    ignore_errors([&] { call("nvrtcDestroyProgram", made); });
  };
  const std::unique_ptr<void*, decltype(destroy)> owner(&program, destroy);
  if (try_call("nvrtcCompileProgram", program, static_cast<int>(options.size()), options.data()) !=
      0) {
    fail(ErrorCode::unavailable, "{} could not compile the kernel {}:\n{}", to_utf8(path()),
         kernel.name, read(program, "ProgramLog").c_str());
  }
  return read(program, known ? "CUBIN" : "PTX");
}

}  // namespace ortlane::cuda
