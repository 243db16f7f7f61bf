#include "dropin.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "device_tensor.h"
#include "dlpack.h"
#include "ortlane/outline.h"
#include "text.h"

namespace ortlane::python {
namespace {

using namespace nb::literals;

nb::list list_of_text(const std::set<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(to_str(text));
  return list;
}

nb::object outline_of(nb::handle path, const nb::bytes& content, nb::handle base_dir) {
  const auto file = path_from_str(path, "A path");
  const auto folder = path_from_str(base_dir, "A folder");
  const std::string_view bytes(content.c_str(), content.size());
  const auto outline = without_gil([&] { return detail::read_outline(file, bytes, folder); });
  if (!outline) return nb::none();
  nb::dict fields;
  fields["tensors"] = list_of_text(outline->tensors);
  fields["locations"] = list_of_text(outline->locations);
  fields["files"] = list_of_text(outline->files);
  fields["dimension_names"] = list_of_text(outline->dimension_names);
  fields["denotations"] = list_of_text(outline->denotations);
  fields["random_node"] = to_str(outline->random_node);
  fields["cache_node"] = to_str(outline->cache_node);
  return fields;
}

/// An array or a `DeviceTensor` over the caller's memory. `onnx_type` numbers the element type.
nb::object tensor_at(std::uintptr_t address, int onnx_type, Shape shape,
                     std::optional<int> cuda_index, nb::object owner) {
  auto* data = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  const auto dtype = static_cast<DType>(onnx_type);
  if (!cuda_index)
    return view_as_array({data, dtype, std::move(shape)}, {}, true, std::move(owner));
  const Location location = Location::cuda(*cuda_index);
  if (owner.is_none())
    return nb::cast(DeviceTensor(TensorView(data, dtype, std::move(shape), location)));
  return nb::cast(
      DeviceTensor(Tensor::wrap(data, dtype, std::move(shape), location, share(std::move(owner)))));
}

/// A DLPack capsule that presents the elements as `onnx_type`, which must be as wide as they are.
nb::object export_as(nb::handle object, int onnx_type) {
  const bool on_device = nb::isinstance<DeviceTensor>(object);
  const Tensor given =
      on_device ? nb::cast<const DeviceTensor&>(object).tensor() : tensor_from_array(object);
  given.use_on(nullptr);  // ONNX Runtime copies values on the default stream.
  const auto owner = on_device ? std::shared_ptr<void>(given.storage()) : share(nb::borrow(object));
  return export_capsule(Tensor::wrap(given.data(), static_cast<DType>(onnx_type), given.shape(),
                                     given.location(), owner),
                        {});
}

}  // namespace

void bind_dropin(nb::module_& module) {
  module.def("read_outline", outline_of);
  module.def("tensor_at", tensor_at, "address"_a, "onnx_type"_a, "shape"_a, "cuda_index"_a.none(),
             "owner"_a.none());
  module.def("export_as", export_as);
}

}  // namespace ortlane::python
