#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <vector>

#include "ortlane/error.h"
#include "packing.h"
#include "text.h"

namespace ortlane::python {
namespace {

static_assert(std::is_same_v<npy_intp, Shape::value_type>, "Shapes are passed to NumPy in place");

/// Indexed by `DType`, and never released.
std::array<PyArray_Descr*, static_cast<std::size_t>(DType::int2) + 1> descriptors{};

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

PyArray_Descr* descriptor_of(DType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  if (index == 0 || index >= descriptors.size()) {
    throw Error(ErrorCode::unsupported,
                "NumPy has no type for ONNX's element type " + std::to_string(index) + ".");
  }
  return descriptors.at(index);
}

DType dtype_of_array(PyArrayObject* array) {
  const PyArray_Descr* given = PyArray_DESCR(array);
  // NumPy has two scalar types for each 64-bit integer.
  if (given->type_num == NPY_LONGLONG) return DType::int64;
  if (given->type_num == NPY_ULONGLONG) return DType::uint64;
  for (std::size_t index = 1; index < descriptors.size(); ++index) {
    if (descriptors.at(index)->typeobj == given->typeobj) return static_cast<DType>(index);
  }
  return DType::undefined;
}

/// NumPy allocates when `data` is null.
nb::object new_array(const TensorView& like, const npy_intp* strides, void* data, int flags) {
  PyArray_Descr* descriptor = descriptor_of(like.dtype());
  Py_INCREF(reinterpret_cast<PyObject*>(descriptor));  // The array takes this reference.
  PyObject* array =
      PyArray_NewFromDescr(&PyArray_Type, descriptor, static_cast<int>(like.shape().size()),
                           like.shape().data(), strides, data, flags, nullptr);
  if (array == nullptr) throw nb::python_error();
  return nb::steal(array);
}

template <class T>
std::span<T> elements_of(nb::handle array) {
  return {static_cast<T*>(PyArray_DATA(as_array(array))),
          static_cast<std::size_t>(PyArray_SIZE(as_array(array)))};
}

Tensor strings_from_array(nb::handle array, Shape shape) {
  Tensor tensor = Tensor::empty(DType::string, std::move(shape));
  auto text = tensor.values<std::string>().begin();
  for (PyObject* item : elements_of<PyObject*>(array)) {
    *text++ = from_str(item != nullptr ? item : Py_None, "Each element of an object array");
  }
  return tensor;
}

nb::object array_from_strings(const Tensor& tensor) {
  nb::object array = new_array(tensor.view(), nullptr, nullptr, 0);
  auto text = tensor.values<std::string>().begin();
  for (PyObject*& item : elements_of<PyObject*>(array)) {
    const nb::object previous = nb::steal(std::exchange(item, to_str(*text++).release().ptr()));
  }
  return array;
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
  nb::module_::import_("ml_dtypes");  // Teaches NumPy the names of its types.
  const nb::object named = nb::module_::import_("numpy").attr("dtype");
  for (std::size_t index = 1; index < descriptors.size(); ++index) {
    const auto dtype = static_cast<DType>(index);
    nb::object descriptor = named(to_str(dtype == DType::string ? "object" : to_string(dtype)));
    descriptors.at(index) = reinterpret_cast<PyArray_Descr*>(descriptor.release().ptr());
  }
}

nb::object numpy_dtype(DType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  if (index == 0 || index >= descriptors.size()) return nb::none();
  return nb::borrow(reinterpret_cast<PyObject*>(descriptors.at(index)));
}

bool is_dense_array(nb::handle object) {
  return PyArray_Check(object.ptr()) && PyArray_ISCARRAY_RO(as_array(object)) &&
         dtype_of_array(as_array(object)) != DType::undefined;
}

bool is_shareable(nb::handle array) {
  const DType dtype = dtype_of_array(as_array(array));
  return dtype != DType::string && !is_packed(dtype);
}

Tensor tensor_from_array(nb::handle array) {
  if (!is_dense_array(array)) throw nb::type_error("Expected a dense array of an ONNX type.");
  const DType dtype = dtype_of_array(as_array(array));
  const npy_intp* sizes = PyArray_DIMS(as_array(array));
  Shape shape(sizes, sizes + PyArray_NDIM(as_array(array)));
  if (dtype == DType::string) return strings_from_array(array, std::move(shape));
  if (is_packed(dtype)) return pack(elements_of<std::uint8_t>(array), dtype, std::move(shape));
  return Tensor::wrap(PyArray_DATA(as_array(array)), dtype, std::move(shape));
}

nb::object array_from_tensor(const Tensor& tensor) {
  if (tensor.dtype() == DType::string) return array_from_strings(tensor);
  if (is_packed(tensor.dtype())) {
    nb::object array = new_array(tensor.view(), nullptr, nullptr, 0);
    unpack(tensor, elements_of<std::uint8_t>(array));
    return array;
  }
  using Owner = std::shared_ptr<Storage>;
  nb::capsule owner(new Owner(tensor.storage()),
                    [](void* storage) noexcept { delete static_cast<Owner*>(storage); });
  return view_as_array(tensor.view(), {}, true, std::move(owner));
}

nb::object view_as_array(const TensorView& tensor, std::span<const std::int64_t> strides,
                         bool writable, nb::object owner) {
  if (tensor.size() == 0) return new_array(tensor, nullptr, nullptr, 0);
  std::vector<npy_intp> steps(strides.begin(), strides.end());
  for (npy_intp& step : steps) step *= static_cast<npy_intp>(bit_width(tensor.dtype()) / 8);
  nb::object array =
      new_array(tensor, steps.empty() ? nullptr : steps.data(), const_cast<void*>(tensor.data()),
                writable ? NPY_ARRAY_WRITEABLE : 0);
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

}  // namespace ortlane::python
