#pragma once

#include <cstdint>
#include <memory>

#include "interpreter.h"
#include "ortlane/tensor.h"

namespace ortlane::python {

inline StreamHandle to_stream(std::uintptr_t number) {
  return reinterpret_cast<StreamHandle>(number);  // NOLINT(performance-no-int-to-ptr)
}

/// A call's `stream=`.
struct CallersStream {
  StreamHandle handle = nullptr;
  std::shared_ptr<void> owner;  ///< Null when there is no Python object to keep.
};

/// A tensor on a GPU, with the stream objects that its release will use.
class DeviceTensor {
 public:
  explicit DeviceTensor(Tensor tensor);
  /// Over memory that it does not keep alive. Its destructor keeps the GIL, which a caller that
  /// binds many tensors at each step would otherwise have to win back from other threads for each.
  explicit DeviceTensor(const TensorView& borrowed);
  DeviceTensor(DeviceTensor&&) = default;
  DeviceTensor& operator=(DeviceTensor&&) = delete;
  ~DeviceTensor();

  /// Its copies keep the streams alive too.
  const Tensor& tensor() const { return *tensor_; }
  /// Needs the GIL.
  void keep(const CallersStream& stream);

 private:
  struct Parts;
  explicit DeviceTensor(const std::shared_ptr<Parts>& parts);

  Parts* parts_;  ///< Owned through `tensor_`.
  SlowToDestroy<Tensor> tensor_;
  bool is_borrowed_ = false;
};

void bind_device_tensor(nb::module_& module);

}  // namespace ortlane::python
