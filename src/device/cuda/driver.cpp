#include "device/cuda/driver.h"

#include "core/text.h"
#include "platform/library.h"
#include "platform/library_names.h"
#include "platform/lifetime.h"
#include "platform/process.h"
#include "platform/system.h"

namespace ortlane::cuda {
namespace {

std::string describe_result(const Driver& api, CUresult result) {
  const char* name = "an unknown error";
  const char* text = "";
  if (api.cuGetErrorName(result, &name) != CUDA_SUCCESS ||
      api.cuGetErrorString(result, &text) != CUDA_SUCCESS) {
    return format("error {}", static_cast<int>(result));
  }
  return format("{} ({})", text, name);
}

template <class Function>
void find(const platform::Library& library, const char* name, Function*& function) {
  function = library.function<Function>(name);
  if (function == nullptr) {
    fail(ErrorCode::unavailable, "The NVIDIA driver in {} has no {}. Install version 525 or newer.",
         to_utf8(library.path()), name);
  }
}

Driver load() {
  std::string why;
  const auto library = platform::Library::open(
      path_from_utf8(platform::library_name(platform::KnownLibrary::cuda_driver)), &why);
  if (!library) {
    fail(ErrorCode::unavailable, "There is no NVIDIA driver: {}. Install the driver{}.", why,
         platform::kIsWindows ? ""
                              : "; in a container, also pass it the GPU (docker run --gpus all)");
  }
  Driver api;
  // The second macro sees each name after cuda.h has given it its version, as in cuMemAlloc_v2.
#define ORTLANE_QUOTE(name) #name
#define ORTLANE_FIND(name) find(*library, ORTLANE_QUOTE(name), api.name);
  ORTLANE_DRIVER_FUNCTIONS(ORTLANE_FIND)
#define ORTLANE_FIND_IF_THERE(name) api.name = library->function<decltype(::name)>(#name);
  ORTLANE_GREEN_CONTEXT_FUNCTIONS(ORTLANE_FIND_IF_THERE)
  const CUresult started = api.cuInit(0);
  if (started == CUDA_ERROR_NO_DEVICE) {
    const auto visible = platform::environment("CUDA_VISIBLE_DEVICES");
    fail(ErrorCode::unavailable,
         "The NVIDIA driver sees no GPU. Check nvidia-smi, and CUDA_VISIBLE_DEVICES{}.",
         visible ? ", which is " + quote(*visible) : "");
  }
  if (started != CUDA_SUCCESS) {
    fail(ErrorCode::unavailable, "The NVIDIA driver did not start: {}. Check nvidia-smi.",
         describe_result(api, started));
  }
  platform::watch_exit();
  return api;
}

}  // namespace

const Driver& driver() {
  static const Driver api = load();
  return api;
}

bool is_fatal(CUresult result) {
  // By number, since the early headers of CUDA 12 lack them.
  constexpr int kContained = 226;
  constexpr int kTensorMemoryLeak = 721;
  switch (static_cast<int>(result)) {
    case kContained:
    case kTensorMemoryLeak:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED: return true;
    default: return false;
  }
}

void throw_failure(CUresult result, const char* what) {
  const std::string cause = describe_result(driver(), result);
  if (is_fatal(result)) {
    fail(ErrorCode::device_lost, "The GPU is lost to this process: {}. Restart the process.",
         cause);
  }
  fail(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorCode::out_of_memory : ErrorCode::runtime,
       "CUDA could not {}: {}.", what, cause);
}

}  // namespace ortlane::cuda
