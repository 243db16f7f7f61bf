#pragma once

#include <cuda.h>

namespace ortlane::cuda {

// clang-format off
#define ORTLANE_DRIVER_FUNCTIONS(X)                                                              \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString)                          \
  X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceTotalMem)                      \
  X(cuDevicePrimaryCtxRetain) X(cuDeviceGraphMemTrim) X(cuCtxGetCurrent) X(cuCtxSetCurrent)      \
  X(cuMemAlloc) X(cuMemFree) X(cuMemGetInfo) X(cuMemHostRegister) X(cuMemHostUnregister)         \
  X(cuPointerGetAttribute) X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync)        \
  X(cuMemcpy2DAsync)                                                                             \
  X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamQuery) X(cuStreamSynchronize)                   \
  X(cuStreamWaitEvent) X(cuStreamBeginCapture) X(cuStreamEndCapture) X(cuStreamIsCapturing)      \
  X(cuThreadExchangeStreamCaptureMode)                                                           \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventQuery) X(cuEventSynchronize)      \
  X(cuEventElapsedTime)                                                                          \
  X(cuGraphDestroy) X(cuGraphGetNodes) X(cuGraphNodeGetType) X(cuGraphMemcpyNodeGetParams)       \
  X(cuGraphChildGraphNodeGetGraph) X(cuGraphInstantiateWithFlags) X(cuGraphExecDestroy)          \
  X(cuGraphLaunch)                                                                               \
  X(cuDeviceGetAttribute) X(cuModuleLoadData) X(cuModuleGetFunction) X(cuLaunchKernel)       \
  X(cuCtxSynchronize) X(cuGraphMemAllocNodeGetParams) X(cuModuleUnload) X(cuFuncSetAttribute)    \
  X(cuLaunchKernelEx)

// Drivers have these from version 555. They stay null with an older one.
#define ORTLANE_GREEN_CONTEXT_FUNCTIONS(X)                                                       \
  X(cuDeviceGetDevResource) X(cuDevResourceGenerateDesc) X(cuGreenCtxCreate) X(cuGreenCtxDestroy) \
  X(cuGreenCtxStreamCreate)
// clang-format on

/// The driver's functions, found at run time so that one binary also works without a GPU.
struct Driver {
#define ORTLANE_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(*-macro-parentheses)
  ORTLANE_DRIVER_FUNCTIONS(ORTLANE_DECLARE)
  ORTLANE_GREEN_CONTEXT_FUNCTIONS(ORTLANE_DECLARE)
#undef ORTLANE_DECLARE
};

/// Loads and starts the driver on first use. Throws `unavailable`, and tries again next time.
const Driver& driver();

/// Throws the `Error` for a failed call. `what` completes "CUDA could not ...".
[[noreturn]] void throw_failure(CUresult result, const char* what);

inline void check(CUresult result, const char* what) {
  if (result != CUDA_SUCCESS) throw_failure(result, what);
}

/// Whether the context is unusable after this result.
bool is_fatal(CUresult result);

}  // namespace ortlane::cuda
