#include "device/cuda/green_context.h"

namespace ortlane::cuda {
namespace {

bool survives_device_wait(CUgreenCtx context) {
  const Driver& api = driver();
  CUstream stream = nullptr;
  if (api.cuGreenCtxStreamCreate(&stream, context, CU_STREAM_NON_BLOCKING, 0) != CUDA_SUCCESS) {
    return false;
  }
  bool survived = false;
  if (api.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED) == CUDA_SUCCESS) {
    const CUresult waited = api.cuCtxSynchronize();
    CUgraph graph = nullptr;
    survived = api.cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS && waited == CUDA_SUCCESS;
    if (graph != nullptr) api.cuGraphDestroy(graph);
  }
  api.cuStreamDestroy(stream);
  return survived;
}

}  // namespace

CUgreenCtx open_capture_context(CUdevice device) {
  const Driver& api = driver();
  CUdevResource processors{};
  CUdevResourceDesc description = nullptr;
  CUgreenCtx context = nullptr;
  // The function that came last stands for them all.
  if (api.cuGreenCtxStreamCreate == nullptr ||
      api.cuDeviceGetDevResource(device, &processors, CU_DEV_RESOURCE_TYPE_SM) != CUDA_SUCCESS ||
      api.cuDevResourceGenerateDesc(&description, &processors, 1) != CUDA_SUCCESS ||
      api.cuGreenCtxCreate(&context, description, device, CU_GREEN_CTX_DEFAULT_STREAM) !=
          CUDA_SUCCESS) {
    return nullptr;
  }
  if (survives_device_wait(context)) return context;
  api.cuGreenCtxDestroy(context);
  return nullptr;
}

}  // namespace ortlane::cuda
