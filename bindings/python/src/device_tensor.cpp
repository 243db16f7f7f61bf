#include "device_tensor.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <map>

#include "arrays.h"
#include "dlpack.h"
#include "ortlane/device_copy.h"

namespace ortlane::python {
namespace {

using namespace nb::literals;
using Pair = std::pair<int, int>;

// DLPack's numbers for streams.
constexpr std::intptr_t kNoOrdering = -1;
constexpr std::intptr_t kDefaultStream = 1;

Tensor download(const DeviceTensor& self) {
  return without_gil([&] { return self.tensor().to_host(); });
}

nb::object to_dlpack(const DeviceTensor& self, std::optional<std::intptr_t> stream,
                     std::optional<Pair> max_version, std::optional<Pair> device,
                     std::optional<bool> copy) {
  const bool versioned = max_version && max_version->first >= 1;
  if (device == dlpack_device(Location::cpu()) && copy != false) {
    return export_capsule(download(self), {.versioned = versioned, .copied = true});
  }
  if (self.tensor().location().has_handles()) {
    throw nb::buffer_error(
        "No other library can read a tensor on DirectML or WebGPU. Call numpy().");
  }
  if (device && device != dlpack_device(self.tensor().location())) {
    throw nb::buffer_error("A DeviceTensor is exported on its own device, or copied to the CPU.");
  }
  const bool copied = copy == true;
  const Tensor tensor =
      copied ? without_gil([&] { return detail::copy_on_device(self.tensor()); }) : self.tensor();
  if (const std::intptr_t number = stream.value_or(kDefaultStream); number != kNoOrdering) {
    if (number < 0) throw nb::value_error("stream must be a CUDA stream's handle, -1 or None.");
    without_gil([&] { tensor.use_on(to_stream(number == kDefaultStream ? 0 : number)); });
  }
  return export_capsule(tensor, {.versioned = versioned, .copied = copied});
}

nb::tuple shape_of(const DeviceTensor& self) { return nb::tuple(nb::cast(self.tensor().shape())); }

}  // namespace

struct DeviceTensor::Parts {
  std::map<StreamHandle, std::shared_ptr<void>> streams;
  Tensor tensor;  ///< Destroyed first.
};

DeviceTensor::DeviceTensor(Tensor tensor)
    : DeviceTensor(std::shared_ptr<Parts>(new Parts{{}, std::move(tensor)}, [](Parts* parts) {
        // During shutdown, other libraries destroy their streams in no order that we know.
        if (Py_IsInitialized() != 0) delete parts;
      })) {}

DeviceTensor::DeviceTensor(const TensorView& borrowed)
    : DeviceTensor(Tensor::wrap(const_cast<void*>(borrowed.data()), borrowed.dtype(),
                                borrowed.shape(), borrowed.location())) {
  is_borrowed_ = true;
}

DeviceTensor::~DeviceTensor() {
  if (is_borrowed_) tensor_.destroy_with_gil();
}

DeviceTensor::DeviceTensor(const std::shared_ptr<Parts>& parts)
    : parts_(parts.get()),
      tensor_(Tensor(parts->tensor.view(), {parts, parts->tensor.storage().get()})) {}

void DeviceTensor::keep(const CallersStream& stream) {
  if (stream.owner) parts_->streams.try_emplace(stream.handle, stream.owner);
}

void bind_device_tensor(nb::module_& module) {
  nb::class_<DeviceTensor> type(module, "DeviceTensor",
                                "A result on the GPU. Pass it to a model or, on CUDA, to "
                                "`from_dlpack` of PyTorch, CuPy or JAX.");
  type.attr("__module__") = "ortlane";
  type.def_prop_ro("shape", shape_of)
      .def_prop_ro("dtype",
                   [](const DeviceTensor& self) { return numpy_dtype(self.tensor().dtype()); })
      .def_prop_ro("device",
                   [](const DeviceTensor& self) { return to_string(self.tensor().location()); })
      .def(
          "numpy", [](const DeviceTensor& self) { return array_from_tensor(download(self)); },
          "Waits for the result and returns a copy on the host.")
      .def("__dlpack__", to_dlpack, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__",
           [](const DeviceTensor& self) { return dlpack_device(self.tensor().location()); })
      .def("__repr__", [](nb::handle self) {
        return nb::str("<ortlane.DeviceTensor {} {} on {}>")
            .format(self.attr("dtype"), self.attr("shape"), self.attr("device"));
      });
}

}  // namespace ortlane::python
