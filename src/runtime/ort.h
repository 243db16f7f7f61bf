#pragma once

// ONNX Runtime's C API, for this folder alone.

#include <onnxruntime_c_api.h>

#include <memory>

#include "ortlane/dtype.h"
#include "ortlane/error.h"
#include "platform/lifetime.h"

namespace ortlane::ort {

/// Both load the runtime on first use. The environment is never released: that breaks the CUDA
/// provider for any other copy of ONNX Runtime in the process, such as Python's.
const OrtApi& api();
OrtEnv* environment();

[[noreturn]] void throw_status(OrtStatus* status);

inline void check(OrtStatus* status) {
  if (status != nullptr) throw_status(status);
}

// ONNX Runtime numbers element types as ONNX does, except that it put float8e8m0 after the 2-bit
// types. Our headers predate that one.
inline constexpr int kFloat8E8M0 = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2 + 1;

inline DType to_dtype(ONNXTensorElementDataType type) {
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2) return DType::uint2;
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2) return DType::int2;
  return type == kFloat8E8M0 ? DType::float8_e8m0fnu : static_cast<DType>(type);
}

inline ONNXTensorElementDataType to_element_type(DType dtype) {
  if (dtype == DType::uint2) return ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2;
  if (dtype == DType::int2) return ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2;
  const int number = dtype == DType::float8_e8m0fnu ? kFloat8E8M0 : static_cast<int>(dtype);
  return static_cast<ONNXTensorElementDataType>(number);
}

struct Release {
  void operator()(OrtValue* object) const { api().ReleaseValue(object); }
  void operator()(OrtSession* object) const {
    const platform::ForkGuard no_fork;
    api().ReleaseSession(object);
  }
  void operator()(OrtSessionOptions* object) const { api().ReleaseSessionOptions(object); }
  void operator()(OrtRunOptions* object) const { api().ReleaseRunOptions(object); }
  void operator()(OrtIoBinding* object) const { api().ReleaseIoBinding(object); }
  void operator()(OrtCustomOpDomain* object) const { api().ReleaseCustomOpDomain(object); }
  void operator()(OrtTypeInfo* object) const { api().ReleaseTypeInfo(object); }
  void operator()(OrtMemoryInfo* object) const { api().ReleaseMemoryInfo(object); }
  void operator()(OrtModelMetadata* object) const { api().ReleaseModelMetadata(object); }
  void operator()(OrtTensorTypeAndShapeInfo* object) const {
    api().ReleaseTensorTypeAndShapeInfo(object);
  }
  void operator()(OrtCUDAProviderOptionsV2* object) const {
    api().ReleaseCUDAProviderOptions(object);
  }
  void operator()(OrtTensorRTProviderOptionsV2* object) const {
    api().ReleaseTensorRTProviderOptions(object);
  }
  void operator()(OrtDnnlProviderOptions* object) const {
    api().ReleaseDnnlProviderOptions(object);
  }
  void operator()(OrtCANNProviderOptions* object) const {
    api().ReleaseCANNProviderOptions(object);
  }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

/// Calls an API function whose last parameter receives a `T`, and returns that.
template <class T, class Function, class... Arguments>
T get(Function function, Arguments... arguments) {
  T result{};
  check(function(arguments..., &result));
  return result;
}

/// The same for a function that creates an object.
template <class T, class Function, class... Arguments>
Owned<T> make(Function function, Arguments... arguments) {
  return Owned<T>(get<T*>(function, arguments...));
}

/// For names and lists that ONNX Runtime returns.
inline OrtAllocator* default_allocator() {
  return get<OrtAllocator*>(api().GetAllocatorWithDefaultOptions);
}

struct Free {
  void operator()(void* memory) const {
    OrtAllocator* allocator = nullptr;
    api().ReleaseStatus(api().GetAllocatorWithDefaultOptions(&allocator));
    if (allocator != nullptr) allocator->Free(allocator, memory);
  }
};

/// Memory from the default allocator.
template <class T>
using Allocated = std::unique_ptr<T, Free>;

}  // namespace ortlane::ort
