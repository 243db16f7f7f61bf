"""Brings what callers pass into the forms that the extension reads. See values.h for those."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._literals import array_from_literal
from ._signature import Port

# DLPack's numbers.
_CUDA_DEVICES = (2, 13)
_DEFAULT_STREAM = 1


class Converter:
    """Converts the values of one call. It raises ValueError or BufferError with the reason.

    Attributes:
        borrowed: Other libraries' device tensors, which the GPU may read after the call returns.
    """

    def __init__(self, stream: int | None) -> None:
        self._stream = stream or _DEFAULT_STREAM
        self.borrowed: list[_core.DeviceTensor] = []

    def input(self, port: Port | None, value: object) -> object:
        """An unknown or unsupported input becomes None, and the library says what is wrong."""
        if value is None or port is None or port.dtype is None or port.kind == "none":
            return None
        if port.kind != "sequence":
            return self._item(port.dtype, port.key_dtype, value)
        if not isinstance(value, list | tuple):
            raise ValueError(f"It must be a list for {port.type}, not {type(value).__name__}.")
        return [self._item(port.dtype, port.key_dtype, item) for item in value]

    def buffer(self, value: object) -> object:
        """Never a copy, which the caller would not see."""
        if not isinstance(value, np.ndarray | _core.DeviceTensor):
            if not hasattr(value, "__dlpack__"):
                raise ValueError(f"It must be an array or a tensor, not {type(value).__name__}.")
            # JAX's capsules do not say so.
            if type(value).__module__.partition(".")[0] in ("jax", "jaxlib"):
                raise ValueError("It is read-only, as every JAX array is.")
            value = self._borrow(value, for_writing=True)
        if isinstance(value, np.ndarray):
            _check_buffer(value)
        return value

    def _item(self, dtype: np.dtype[Any], key_dtype: np.dtype[Any] | None, value: object) -> object:
        if key_dtype is None:
            return self._tensor(dtype, value)
        if not isinstance(value, Mapping):
            raise ValueError(f"A map must be a dict, not {type(value).__name__}.")
        keys = array_from_literal(list(value), key_dtype)
        return keys, array_from_literal(list(value.values()), dtype)

    def _tensor(self, dtype: np.dtype[Any], value: object) -> object:
        if not isinstance(value, np.ndarray | _core.DeviceTensor) and hasattr(value, "__dlpack__"):
            value = self._borrow(value, for_writing=False)
        if isinstance(value, _core.DeviceTensor):
            return value
        if not hasattr(value, "__array__"):
            value = array_from_literal(value, dtype)
        return dense(np.asarray(value), dtype)

    def _borrow(self, producer: Any, for_writing: bool) -> object:
        # The producer makes this stream wait for the work that writes the tensor.
        stream = self._stream if producer.__dlpack_device__()[0] in _CUDA_DEVICES else None
        try:
            capsule = producer.__dlpack__(stream=stream, max_version=(1, 3))
        except TypeError:
            capsule = producer.__dlpack__(stream=stream)
        tensor = _core.import_capsule(capsule, for_writing)
        if isinstance(tensor, _core.DeviceTensor):
            self.borrowed.append(tensor)
        return tensor


def dense(array: NDArray[Any], wanted: np.dtype[Any]) -> NDArray[Any]:
    if _core.is_dense_array(array):
        return array
    if array.dtype.kind in "UST":
        return array.astype(object, order="C")
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    copy = array.astype(native, order="C")
    if not _core.is_dense_array(copy):
        raise ValueError(f"ONNX has no type for {array.dtype}. Convert it to {wanted}.")
    return copy


def _check_buffer(array: NDArray[Any]) -> None:
    if not array.flags.writeable:
        raise ValueError("It is read-only.")
    if not _core.is_dense_array(array):
        raise ValueError("It must be C-contiguous, aligned, in native byte order and numeric.")
    if not _core.is_shareable(array):
        raise ValueError(f"An array of {array.dtype} cannot be written in place. Leave it out.")
