"""Passes tensors between `OrtValue`s, raw addresses and `ortlane.Model`, without copying them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from .. import _core
from .errors import CallError
from .fallback import NeedsStockError
from .stock import HOST, native, wrappers

_CPU = native.OrtDevice.cpu()
_DLPACK_CUDA = 2

# Before 1.32, ONNX Runtime takes booleans as bytes with a flag.
_BOOL_IS_A_FLAG = "is_bool_tensor" in (native.OrtValue.from_dlpack.__doc__ or "")


class Element(NamedTuple):
    """One element type, in the words of NumPy and ONNX."""

    dtype: np.dtype[Any]
    onnx_number: int


ELEMENTS = {
    f"tensor({name})": Element(np.dtype(scalar), number)
    for name, scalar, number in (
        ("float", np.float32, 1),
        ("uint8", np.uint8, 2),
        ("int8", np.int8, 3),
        ("uint16", np.uint16, 4),
        ("int16", np.int16, 5),
        ("int32", np.int32, 6),
        ("int64", np.int64, 7),
        ("bool", np.bool_, 9),
        ("float16", np.float16, 10),
        ("double", np.float64, 11),
        ("uint32", np.uint32, 12),
        ("uint64", np.uint64, 13),
        ("bfloat16", ml_dtypes.bfloat16, 16),
    )
}
_BY_ANY_NAME: dict[Any, Element] = {
    name: element
    for element in ELEMENTS.values()
    for name in (element.onnx_number, element.dtype, element.dtype.type)
}


def element_of(port_type: str) -> Element:
    if port_type not in ELEMENTS:
        raise NeedsStockError(f"a {port_type} is passed in an OrtValue or a binding")
    return ELEMENTS[port_type]


def element_given(element_type: Any) -> Element:
    """From an ONNX number or anything that NumPy takes as a type, as `IOBinding` does."""
    element = _BY_ANY_NAME.get(element_type)
    if element is None and not isinstance(element_type, int):
        element = _BY_ANY_NAME.get(np.dtype(element_type))
    if element is None:
        raise NeedsStockError(f"the element type {element_type} is bound")
    return element


def cuda_index(device: Any) -> int | None:
    """Of a native `OrtDevice`. None is the host."""
    return None if device.device_type() == _CPU else int(device.device_id())


def at_address(
    address: int, shape: Sequence[int], element: Element, index: int | None, owner: Any = None
) -> Any:
    """A tensor that `ortlane.Model` reads or writes in place, and that keeps `owner` alive."""
    if 0 in shape:
        return np.empty(shape, element.dtype)
    if address == 0:
        message = f"A tensor of shape {list(shape)} is bound to a null pointer."
        raise CallError("invalid_argument", message)
    if address % element.dtype.itemsize:
        raise NeedsStockError("a tensor's address is not aligned for its type")
    return _core.tensor_at(address, element.onnx_number, shape, index, owner)


def from_ort_value(value: Any, owner: Any = None) -> Any:
    """The memory of a native `OrtValue`. None for an optional without a value."""
    if not value.has_value():
        return None
    element = element_of(value.data_type())
    index = None if value.device_name().lower() == "cpu" else _device_index(value)
    return at_address(value.data_ptr(), value.shape(), element, index, (value, owner))


def to_ort_value(tensor: Any) -> Any:
    """A native `OrtValue` that shares the tensor's memory and keeps it alive."""
    element = element_given(tensor.dtype)
    if 0 in tensor.shape:  # Older releases refuse these by DLPack.
        device = HOST
        if not isinstance(tensor, np.ndarray):
            device = wrappers.OrtDevice.make("cuda", tensor.__dlpack_device__()[1])._get_c_device()
        make = native.OrtValue.ortvalue_from_shape_and_onnx_type
        return make(tensor.shape, element.onnx_number, device)
    if element.dtype == np.bool_ and _BOOL_IS_A_FLAG:
        return native.OrtValue.from_dlpack(_export_bits(tensor), True)
    return native.OrtValue.from_dlpack(_core.export_as(tensor, element.onnx_number))


def vector(values: Sequence[Any]) -> Any:
    """A native `OrtValueVector` of native `OrtValue`s."""
    made = native.OrtValueVector()
    for value in values:
        made.push_back(value)
    return made


def copy_to_host(tensor: Any) -> Any:
    """Of an array, or of device memory that the caller has bound."""
    if isinstance(tensor, np.ndarray):
        return tensor.copy()
    # ONNX Runtime downloads only the types that NumPy has, so it is asked for the bits.
    return native.OrtValue.from_dlpack(_export_bits(tensor)).numpy().view(tensor.dtype)


def _export_bits(tensor: Any) -> Any:
    unsigned = ELEMENTS[f"tensor(uint{8 * tensor.dtype.itemsize})"]
    return _core.export_as(tensor, unsigned.onnx_number)


def _device_index(value: Any) -> int:
    device_type, index = value.__dlpack_device__()
    if device_type != _DLPACK_CUDA:
        raise NeedsStockError(f"an OrtValue is on the device {value.device_name()}")
    return int(index)
