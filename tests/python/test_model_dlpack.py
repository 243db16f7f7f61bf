"""DLPack without a GPU. NumPy is the producer, relabelled where a test needs another library's."""

import ctypes
import gc
import weakref
from typing import Any

import ml_dtypes
import numpy as np
import ortlane
import pytest
from numpy.typing import NDArray
from python_support import assert_affine, assert_same, fails, identity, on_cpu, rows

CPU, CUDA, METAL = 1, 2, 8
BFLOAT = 4
# Offsets in a DLTensor, and of the DLTensor in a versioned capsule.
DEVICE_AT, TYPE_CODE_AT, TENSOR_AT = 8, 20, 32

pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Producer:
    def __init__(self, array: NDArray[Any], device: int = CPU, type_code: int | None = None):
        self.array, self.device, self.type_code = array, device, type_code
        self.streams: list[int | None] = []

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device, 0

    def __dlpack__(self, *, stream: int | None, max_version: tuple[int, int]) -> object:
        self.streams.append(stream)
        capsule = self.array.__dlpack__(max_version=max_version)
        tensor = pointer_in(capsule, b"dltensor_versioned") + TENSOR_AT
        ctypes.c_int32.from_address(tensor + DEVICE_AT).value = self.device
        if self.type_code is not None:
            ctypes.c_uint8.from_address(tensor + TYPE_CODE_AT).value = self.type_code
        return capsule


class LegacyProducer(Producer):
    def __dlpack__(self, stream: None = None) -> object:  # type: ignore[override]
        return self.array.__dlpack__()


def device_tensor(array: NDArray[Any]) -> ortlane.DeviceTensor:
    """Claims to be on a GPU, so nothing may read it."""
    capsule = Producer(array, CUDA).__dlpack__(stream=None, max_version=(1, 0))
    tensor = ortlane._core.import_capsule(capsule, False)
    assert isinstance(tensor, ortlane.DeviceTensor)
    return tensor


@pytest.mark.parametrize("producer", [Producer, LegacyProducer])
def test_host_tensors_pass_in_and_out(
    affine: ortlane.Model, random: np.random.Generator, producer: type[Producer]
) -> None:
    for x in (rows(random), rows(random, 6)[::-2], rows(random, 4).T[1:]):
        buffer = producer(np.zeros((3, 4), "f"))
        results = affine.run({"x": producer(x)}, into={"y": buffer})
        assert results["y"] is buffer
        assert_affine({**results, "y": buffer.array}, x)


def test_bool_and_bfloat16_tensors_keep_their_type() -> None:
    mask = np.array([True, False, True])
    assert_same(on_cpu(identity("bool")).run({"x": Producer(mask)})["y"], mask)
    x = np.array([1.5, -2], ml_dtypes.bfloat16)
    given = Producer(x.view(np.uint16), type_code=BFLOAT)
    assert_same(on_cpu(identity("bfloat16")).run({"x": given})["y"], x)


def test_a_read_only_tensor_is_an_input_but_no_buffer(
    affine: ortlane.Model, random: np.random.Generator
) -> None:
    x = rows(random)
    x.flags.writeable = False
    assert_affine(affine.run({"x": Producer(x)}), x)
    with fails("invalid_argument", "read-only"):
        affine.run({"x": x}, into={"y": Producer(x)})


def test_a_producer_gets_its_tensor_back(affine: ortlane.Model) -> None:
    x = np.ones((3, 4), "f")
    alive = weakref.ref(x)
    affine.run({"x": Producer(x)})
    del x
    assert alive() is None


def test_tensors_that_would_be_misread_are_refused(affine: ortlane.Model) -> None:
    x = np.ones((4, 4), "f")
    for producer, reason in (
        (Producer(x.T, CUDA), "not contiguous"),
        (Producer(x, CUDA), "is on cuda:0, but the model is on cpu"),
        (Producer(x, METAL), "neither on the CPU"),
        (Producer(x, type_code=BFLOAT), "element type"),
    ):
        with fails("invalid_argument", reason):
            affine.run({"x": producer})


@pytest.mark.parametrize(
    ("stream", "number"),
    [
        (None, 1),
        (0, 1),
        (4096, 4096),
        (type("Torch", (), {"cuda_stream": 4096})(), 4096),
        (type("CuPy", (), {"ptr": 0})(), 1),
        (type("Protocol", (), {"__cuda_stream__": lambda _: (0, 8192)})(), 8192),
    ],
)
def test_a_producer_is_told_the_callers_stream(
    affine: ortlane.Model, stream: Any, number: int
) -> None:
    producer = Producer(np.ones((1, 4), "f"), CUDA)
    with fails("invalid_argument", "is on cuda:0"):
        affine.run({"x": producer}, stream=stream)
    assert producer.streams == [number]


def test_an_empty_export_has_no_address() -> None:
    capsule = device_tensor(np.zeros((0, 4), "f")).__dlpack__()
    assert ctypes.c_void_p.from_address(pointer_in(capsule, b"dltensor")).value is None


@pytest.mark.parametrize("versioned", [False, True])
def test_an_export_describes_the_tensor_and_keeps_it_alive(
    affine: ortlane.Model, versioned: bool
) -> None:
    x = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    wanted, alive, tensor = x.copy(), weakref.ref(x), device_tensor(x)
    assert (tensor.shape, tensor.dtype, tensor.device) == (x.shape, x.dtype, "cuda:0")
    assert tensor.__dlpack_device__() == (CUDA, 0)
    with pytest.raises(BufferError):
        tensor.__dlpack__(dl_device=(CUDA, 1))
    tensor.__dlpack__()  # A capsule that nobody consumes releases it too.

    capsules = [tensor.__dlpack__(max_version=(1, 0) if versioned else None)]
    name, offset = (b"dltensor_versioned", TENSOR_AT) if versioned else (b"dltensor", 0)
    device = ctypes.c_int32.from_address(pointer_in(capsules[0], name) + offset + DEVICE_AT)
    assert device.value == CUDA
    device.value = CPU
    seen = np.from_dlpack(type("Exported", (), {"__dlpack__": lambda _, **__: capsules.pop()})())
    del x, tensor
    gc.collect()
    assert alive() is not None
    assert_same(seen, wanted)
    del seen
    affine.stats()  # Any call lets go of what was released without the GIL.
    assert alive() is None
