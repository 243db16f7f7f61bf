"""DLPack capsules for memory that is known only by its address.

NumPy makes each capsule, and so looks after its lifetime. Only the labels are then rewritten.
"""

import ctypes
from typing import Any

CUDA_DEVICE = 2


class _TensorHead(ctypes.Structure):
    """The start of `DLManagedTensor`, which is what an unversioned capsule holds."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
    )


_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def capsule(tensor: Any, type_code: int, cuda_index: int | None = None) -> Any:
    """Exports `tensor` as another type of the same width, and perhaps as being on a GPU."""
    made = tensor.__dlpack__()
    head = _TensorHead.from_address(_pointer_in(made, b"dltensor"))
    head.type_code = type_code
    if cuda_index is not None:
        head.device_type, head.device_id = CUDA_DEVICE, cuda_index
    return made


class DeviceMemory:
    """A DLPack producer for a GPU's memory. `stand_in` has its address, and is never read."""

    def __init__(self, stand_in: Any, type_code: int, cuda_index: int) -> None:
        self._stand_in = stand_in
        self._type_code = type_code
        self._cuda_index = cuda_index

    def __dlpack__(self, **_: object) -> Any:
        return capsule(self._stand_in, self._type_code, self._cuda_index)

    def __dlpack_device__(self) -> tuple[int, int]:
        return CUDA_DEVICE, self._cuda_index
