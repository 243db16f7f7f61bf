"""Passes tensors between `OrtValue`s, raw addresses and `ortlane.Model`, without copying them."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from .. import DeviceTensor
from . import dlpack
from .errors import CallError
from .fallback import NeedsStockError
from .stock import native

_INT, _UINT, _FLOAT, _BFLOAT, _BOOL = 0, 1, 2, 4, 6  # DLPack's type codes.

HOST = native.OrtDevice(native.OrtDevice.cpu(), native.OrtDevice.default_memory(), 0)

# Before 1.32, ONNX Runtime takes booleans as bytes with a flag.
_BOOL_IS_A_FLAG = "is_bool_tensor" in (native.OrtValue.from_dlpack.__doc__ or "")


class Element(NamedTuple):
    """One element type, in the words of NumPy, ONNX and DLPack."""

    dtype: np.dtype[Any]
    onnx_number: int
    dlpack_code: int


ELEMENTS = {
    f"tensor({name})": Element(np.dtype(scalar), number, code)
    for name, scalar, number, code in (
        ("float", np.float32, 1, _FLOAT),
        ("uint8", np.uint8, 2, _UINT),
        ("int8", np.int8, 3, _INT),
        ("uint16", np.uint16, 4, _UINT),
        ("int16", np.int16, 5, _INT),
        ("int32", np.int32, 6, _INT),
        ("int64", np.int64, 7, _INT),
        ("bool", np.bool_, 9, _BOOL),
        ("float16", np.float16, 10, _FLOAT),
        ("double", np.float64, 11, _FLOAT),
        ("uint32", np.uint32, 12, _UINT),
        ("uint64", np.uint64, 13, _UINT),
        ("bfloat16", ml_dtypes.bfloat16, 16, _BFLOAT),
    )
}


def element_of(port_type: str) -> Element:
    if port_type not in ELEMENTS:
        raise NeedsStockError(f"a {port_type} is passed in an OrtValue or a binding")
    return ELEMENTS[port_type]


def element_given(element_type: Any) -> Element:
    """From a NumPy type or an ONNX number, as `IOBinding` takes either."""
    numbered = isinstance(element_type, int)
    for element in ELEMENTS.values():
        if element.onnx_number == element_type if numbered else element.dtype == element_type:
            return element
    raise NeedsStockError(f"the element type {element_type} is bound")


def cuda_index(device: Any) -> int | None:
    """Of a native `OrtDevice`. None is the host."""
    return None if device.device_type() == native.OrtDevice.cpu() else int(device.device_id())


def at_address(
    address: int, shape: Sequence[int], element: Element, index: int | None, owner: Any = None
) -> Any:
    """A tensor that `ortlane.Model` reads or writes in place, and that keeps `owner` alive."""
    shape = tuple(map(int, shape))
    if 0 in shape:
        return np.empty(shape, element.dtype)
    if address == 0:
        message = f"A tensor of shape {list(shape)} is bound to a null pointer."
        raise CallError("invalid_argument", message)
    layout = {
        "version": 3,
        "data": (int(address), False),
        "shape": shape,
        "typestr": f"=u{element.dtype.itemsize}",
    }
    bits = np.asarray(SimpleNamespace(__array_interface__=layout, owner=owner))
    if index is None:
        return bits.view(element.dtype)
    return dlpack.DeviceMemory(bits, element.dlpack_code, index)


def from_ort_value(value: Any, owner: Any = None) -> Any:
    """The memory of a native `OrtValue`. None for an optional without a value."""
    if not value.has_value():
        return None
    element = element_of(value.data_type())
    index = None if value.device_name().lower() == "cpu" else _device_index(value)
    return at_address(value.data_ptr(), value.shape(), element, index, (value, owner))


def to_ort_value(tensor: Any, element: Element) -> Any:
    """A native `OrtValue` that shares the tensor's memory and keeps it alive."""
    if isinstance(tensor, np.ndarray):
        if tensor.size == 0:  # Older releases refuse the strides that NumPy gives these.
            make = native.OrtValue.ortvalue_from_shape_and_onnx_type
            return make(tensor.shape, element.onnx_number, HOST)
        tensor = tensor.view(f"u{tensor.itemsize}")  # NumPy does not export bfloat16.
    if element.dlpack_code == _BOOL and _BOOL_IS_A_FLAG:
        return native.OrtValue.from_dlpack(dlpack.capsule(tensor, _UINT), True)
    return native.OrtValue.from_dlpack(dlpack.capsule(tensor, element.dlpack_code))


def vector(tensors: Sequence[Any], elements: Sequence[Element]) -> Any:
    """A native `OrtValueVector`."""
    values = native.OrtValueVector()
    for tensor, element in zip(tensors, elements, strict=True):
        values.push_back(to_ort_value(tensor, element))
    return values


def copy_to_host(tensor: Any, element: Element) -> Any:
    if isinstance(tensor, np.ndarray):
        return tensor.copy()
    if isinstance(tensor, DeviceTensor):
        return tensor.numpy()
    # ONNX Runtime downloads only the types that NumPy has, so it is asked for the bits.
    bits = native.OrtValue.from_dlpack(dlpack.capsule(tensor, _UINT)).numpy()
    return bits.view(element.dtype)


def _device_index(value: Any) -> int:
    device_type, index = value.__dlpack_device__()
    if device_type != dlpack.CUDA_DEVICE:
        raise NeedsStockError(f"an OrtValue is on the device {value.device_name()}")
    return int(index)
