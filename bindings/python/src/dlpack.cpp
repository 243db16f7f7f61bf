#include "dlpack.h"

#include <dlpack/dlpack.h>

#include <algorithm>
#include <array>
#include <span>
#include <string>

#include "arrays.h"
#include "device_tensor.h"

namespace ortlane::python {
namespace {

struct TypeCode {
  DType dtype;
  DLDataTypeCode code;
};

// Types below 8 bits are left out: libraries disagree on whether they are packed.
constexpr std::array<TypeCode, 20> kTypes{{
    {DType::float16, kDLFloat},
    {DType::float32, kDLFloat},
    {DType::float64, kDLFloat},
    {DType::int8, kDLInt},
    {DType::int16, kDLInt},
    {DType::int32, kDLInt},
    {DType::int64, kDLInt},
    {DType::uint8, kDLUInt},
    {DType::uint16, kDLUInt},
    {DType::uint32, kDLUInt},
    {DType::uint64, kDLUInt},
    {DType::boolean, kDLBool},
    {DType::complex64, kDLComplex},
    {DType::complex128, kDLComplex},
    {DType::bfloat16, kDLBfloat},
    {DType::float8_e4m3fn, kDLFloat8_e4m3fn},
    {DType::float8_e4m3fnuz, kDLFloat8_e4m3fnuz},
    {DType::float8_e5m2, kDLFloat8_e5m2},
    {DType::float8_e5m2fnuz, kDLFloat8_e5m2fnuz},
    {DType::float8_e8m0fnu, kDLFloat8_e8m0fnu},
}};

template <class Managed>
constexpr const char* kCapsuleName =
    std::is_same_v<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";

[[noreturn]] void refuse(const std::string& reason) { throw nb::buffer_error(reason.c_str()); }

DLDataType to_dlpack(DType dtype) {
  const auto* found = std::ranges::find(kTypes, dtype, &TypeCode::dtype);
  if (found == kTypes.end()) {
    refuse("A tensor of " + std::string(to_string(dtype)) + " is not exported. Call numpy().");
  }
  return {static_cast<std::uint8_t>(found->code), static_cast<std::uint8_t>(bit_width(dtype)), 1};
}

DType from_dlpack(DLDataType type) {
  for (const auto& [dtype, code] : kTypes) {
    if (type.code == code && type.bits == bit_width(dtype) && type.lanes == 1) return dtype;
  }
  refuse("Its element type (code " + std::to_string(type.code) + ", " + std::to_string(type.bits) +
         " bits) is not one that ortlane takes by DLPack. Give a NumPy array.");
}

Location from_dlpack(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return Location::cpu();
  if (device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged) {
    return Location::cuda(device.device_id);
  }
  refuse("It is neither on the CPU nor on a CUDA device. Move it to one of them.");
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * std::max<std::int64_t>(shape[axis - 1], 1);
  }
  return strides;
}

bool is_dense(const TensorView& tensor, std::span<const std::int64_t> strides) {
  if (tensor.size() == 0) return true;
  const Shape dense = dense_strides(tensor.shape());
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (tensor.shape()[axis] > 1 && strides[axis] != dense[axis]) return false;
  }
  return true;
}

/// Null unless `capsule` holds a `Managed` that nobody has consumed.
template <class Managed>
Managed* content_of(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kCapsuleName<Managed>) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
}

template <class Managed>
nb::object make_capsule(const Tensor& tensor, Managed managed) {
  struct Export {
    Managed managed;
    Tensor tensor;
    Shape shape;
    Shape strides;
  };
  auto parts = std::make_unique<Export>(
      Export{managed, tensor, tensor.shape(), dense_strides(tensor.shape())});
  const auto [device_type, device_id] = dlpack_device(tensor.location());
  parts->managed.dl_tensor = {.data = tensor.size() > 0 ? tensor.data() : nullptr,
                              .device = {static_cast<DLDeviceType>(device_type), device_id},
                              .ndim = static_cast<std::int32_t>(parts->shape.size()),
                              .dtype = to_dlpack(tensor.dtype()),
                              .shape = parts->shape.data(),
                              .strides = parts->strides.data(),
                              .byte_offset = 0};
  parts->managed.manager_ctx = parts.get();
  parts->managed.deleter = [](Managed* self) { delete static_cast<Export*>(self->manager_ctx); };
  PyObject* capsule = PyCapsule_New(&parts->managed, kCapsuleName<Managed>, [](PyObject* self) {
    if (auto* unused = content_of<Managed>(self)) unused->deleter(unused);
  });
  if (capsule == nullptr) throw nb::python_error();
  static_cast<void>(parts.release());
  return nb::steal(capsule);
}

nb::object import_tensor(const DLTensor& given, bool writable, nb::object capsule) {
  const auto rank = static_cast<std::size_t>(given.ndim);
  const std::span strides(given.strides, given.strides != nullptr ? rank : 0);
  auto* data = static_cast<std::byte*>(given.data) + given.byte_offset;
  const TensorView view(data, from_dlpack(given.dtype), Shape(given.shape, given.shape + rank),
                        from_dlpack(given.device));
  if (view.location().on_host()) return view_as_array(view, strides, writable, std::move(capsule));
  if (!is_dense(view, strides)) {
    refuse("It is on a GPU and not contiguous. Call contiguous() or ascontiguousarray() first.");
  }
  return nb::cast(DeviceTensor(
      Tensor::wrap(data, view.dtype(), view.shape(), view.location(), share(std::move(capsule)))));
}

}  // namespace

std::pair<int, int> dlpack_device(Location location) {
  if (location.has_handles()) return {kDLExtDev, location.index};
  return {location.on_host() ? kDLCPU : kDLCUDA, location.index};
}

nb::object export_capsule(const Tensor& tensor, ExportOptions options) {
  if (!options.versioned) return make_capsule(tensor, DLManagedTensor{});
  DLManagedTensorVersioned managed{};
  managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed.flags = options.copied ? DLPACK_FLAG_BITMASK_IS_COPIED : 0;
  return make_capsule(tensor, managed);
}

nb::object import_capsule(nb::object capsule, bool for_writing) {
  if (const auto* legacy = content_of<DLManagedTensor>(capsule.ptr())) {
    return import_tensor(legacy->dl_tensor, for_writing, std::move(capsule));
  }
  const auto* managed = content_of<DLManagedTensorVersioned>(capsule.ptr());
  if (managed == nullptr || managed->version.major != DLPACK_MAJOR_VERSION) {
    refuse("Its __dlpack__ did not return an unused capsule of DLPack 0.x or 1.x.");
  }
  // Writing to a copy would not reach the caller.
  constexpr auto kNotWritable = DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED;
  if (for_writing && (managed->flags & kNotWritable) != 0) refuse("It is read-only.");
  return import_tensor(managed->dl_tensor, for_writing, std::move(capsule));
}

}  // namespace ortlane::python
