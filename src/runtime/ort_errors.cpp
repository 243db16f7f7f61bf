// Turns ONNX Runtime's statuses into our errors.

#include <string>
#include <string_view>

#include "ortlane/error.h"
#include "runtime/ort.h"

namespace ortlane {
namespace {

/// A failed CUDA call is reported behind two C++ signatures, and ahead of the host's name.
std::string without_noise(std::string message) {
  const auto signature = message.find("CudaCall(ERRTYPE");
  const auto failure = message.find(" failure ", signature);
  if (failure != std::string::npos) {
    const auto path_start = message.rfind(' ', message.rfind("cuda_call.cc", signature)) + 1;
    message.erase(path_start, message.rfind(' ', failure - 1) + 1 - path_start);
  }
  if (const auto host = message.find(" ; GPU="); host != std::string::npos) message.erase(host);
  return message.erase(message.find_last_not_of(" \n") + 1);
}

ErrorCode classify(OrtErrorCode code, std::string_view message) {
  for (const std::string_view sign :
       {"bad_alloc", "out of memory", "Out of memory", "ALLOC_FAILED", "Failed to allocate"}) {
    if (message.find(sign) != std::string_view::npos) return ErrorCode::out_of_memory;
  }
  switch (code) {
    case ORT_INVALID_ARGUMENT: return ErrorCode::invalid_argument;
    case ORT_NO_SUCHFILE:
    case ORT_NO_MODEL:
    case ORT_INVALID_PROTOBUF:
    case ORT_INVALID_GRAPH: return ErrorCode::invalid_model;
    case ORT_NOT_IMPLEMENTED: return ErrorCode::unsupported;
    default: return ErrorCode::runtime;
  }
}

}  // namespace

void ort::throw_status(OrtStatus* status) {
  const OrtErrorCode code = api().GetErrorCode(status);
  const std::string message = without_noise(api().GetErrorMessage(status));
  api().ReleaseStatus(status);
  throw Error(classify(code, message), message, code);
}

}  // namespace ortlane
