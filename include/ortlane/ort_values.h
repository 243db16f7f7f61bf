#pragma once

// Conversions for inference_session.h. They are not part of the API.

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "ortlane/error.h"
#include "ortlane/value.h"

namespace ortlane::detail {

inline const OrtMemoryInfo* host_memory() {
  static const OrtMemoryInfo* const info =
      Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault).release();
  return info;
}

inline Ort::MemoryInfo memory_info(Location location) {
  if (location.on_host()) return Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  return {"Cuda", OrtDeviceAllocator, location.index, OrtMemTypeDefault};
}

/// Pinned memory is the host's.
inline bool is_device_memory(const Ort::ConstMemoryInfo& memory) {
  return static_cast<const OrtMemoryInfo*>(memory) != nullptr &&
         memory.GetDeviceType() == OrtMemoryInfoDeviceType_GPU &&
         memory.GetDeviceMemoryType() == OrtDeviceMemoryType_DEFAULT;
}

/// ONNX Runtime numbers element types as ONNX does, except that it put float8e8m0 after the
/// 2-bit types.
inline DType dtype_of(ONNXTensorElementDataType type) {
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2 + 1) return DType::float8_e8m0fnu;
  return static_cast<DType>(type >= ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2 ? type + 1 : type);
}

inline ONNXTensorElementDataType element_type_of(DType dtype) {
  const int number = dtype == DType::float8_e8m0fnu
                         ? ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2 + 1
                         : static_cast<int>(dtype) - (dtype >= DType::uint2 ? 1 : 0);
  return static_cast<ONNXTensorElementDataType>(number);
}

/// Older releases make tensors by ONNX's numbers for types, whatever their header says.
inline ONNXTensorElementDataType type_to_create(DType dtype) {
  static const bool by_onnx = [] {
    constexpr auto kType = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2;
    const auto made =
        Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), nullptr, 0, kType);
    return made.GetTensorTypeAndShapeInfo().GetElementType() != kType;
  }();
  return by_onnx ? static_cast<ONNXTensorElementDataType>(dtype) : element_type_of(dtype);
}

inline bool is_numeric_tensor(const Ort::Value& value) {
  return static_cast<const OrtValue*>(value) != nullptr && value.HasValue() && value.IsTensor() &&
         value.GetTensorTypeAndShapeInfo().GetElementType() != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING;
}

/// A numeric tensor is not copied, and `owner` keeps it alive.
inline Value from_ort(const Ort::Value& value, std::shared_ptr<void> owner = nullptr) {
  if (static_cast<const OrtValue*>(value) == nullptr || !value.HasValue()) return {};
  if (value.IsSparseTensor())
    throw Error(ErrorCode::unsupported, "A Model takes no sparse tensor.");
  if (!value.IsTensor()) {
    std::vector<Value> parts(value.GetCount());
    for (std::size_t index = 0; index < parts.size(); ++index) {
      const auto part = std::make_shared<Ort::Value>(
          value.GetValue(static_cast<int>(index), Ort::AllocatorWithDefaultOptions()));
      parts[index] = from_ort(*part, part);
    }
    if (value.GetTypeInfo().GetONNXType() != ONNX_TYPE_MAP)
      return Value::sequence(std::move(parts));
    return Value::map(parts[0].tensor(), parts[1].tensor());
  }
  const auto info = value.GetTensorTypeAndShapeInfo();
  const auto dtype = dtype_of(info.GetElementType());
  if (dtype == DType::string) {
    Tensor strings = Tensor::empty(dtype, info.GetShape());
    std::size_t index = 0;
    for (auto& text : strings.values<std::string>()) text = value.GetStringTensorElement(index++);
    return strings;
  }
  const auto memory = value.GetTensorMemoryInfo();
  const bool on_device = is_device_memory(memory);
  return Tensor::wrap(const_cast<void*>(value.GetTensorRawData()), dtype, info.GetShape(),
                      on_device ? Location::cuda(memory.GetDeviceId()) : Location::cpu(),
                      std::move(owner));
}

/// Lets an `Ort::Value` own one of our tensors.
struct TensorKeeper : OrtAllocator {
  explicit TensorKeeper(Tensor kept) : OrtAllocator{}, tensor(std::move(kept)) {
    version = ORT_API_VERSION;
    if (!tensor.location().on_host()) on_device = memory_info(tensor.location());
    Info = [](const OrtAllocator* self) {
      const OrtMemoryInfo* device = static_cast<const TensorKeeper*>(self)->on_device;
      return device != nullptr ? device : host_memory();
    };
    Free = [](OrtAllocator* self, void*) { delete static_cast<TensorKeeper*>(self); };
  }

  Tensor tensor;
  Ort::MemoryInfo on_device{nullptr};
};

inline Ort::Value to_ort(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const auto type = type_to_create(tensor.dtype());
  if (tensor.dtype() == DType::string || tensor.size() == 0) {
    auto value = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(),
                                          shape.size(), type);
    for (std::size_t index = 0; index < tensor.size(); ++index) {
      const std::string& text = tensor.values<std::string>()[index];
      std::ranges::copy(text, value.GetResizedStringTensorElementBuffer(index, text.size()));
    }
    return value;
  }
  auto keeper = std::make_unique<TensorKeeper>(tensor);
  auto value = Ort::Value::CreateTensor(keeper.get(), tensor.data(), tensor.size_bytes(),
                                        shape.data(), shape.size(), type);
  static_cast<void>(keeper.release());
  return value;
}

/// ONNX Runtime's API cannot make an empty sequence or optional. Those become a null value.
inline Ort::Value to_ort(const Value& value) {
  if (value.kind() == Value::Kind::tensor) return to_ort(value.tensor());
  if (value.kind() == Value::Kind::map) {
    return Ort::Value::CreateMap(to_ort(value.map_keys()), to_ort(value.map_values()));
  }
  if (value.kind() == Value::Kind::none || value.items().empty()) return Ort::Value(nullptr);
  std::vector<Ort::Value> items;
  for (const Value& item : value.items()) items.push_back(to_ort(item));
  return Ort::Value::CreateSequence(items);
}

}  // namespace ortlane::detail
