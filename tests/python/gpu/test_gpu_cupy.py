import gc
import weakref
from typing import Any

import numpy as np
import ortlane
import pytest
from gpu_support import SLOW_CYCLES, downloaded, whole_rows
from python_support import assert_affine, fails

LATE_COPY = """
extern "C" __global__ void late_copy(const float* from, float* to, long long cycles) {
  const long long start = clock64();
  while (clock64() - start < cycles) {}
  to[threadIdx.x] = from[threadIdx.x];
}"""


@pytest.mark.parametrize("name_the_stream", [False, True])
def test_arrays_pass_both_ways_in_stream_order(
    cupy: Any, model: ortlane.Model, random: np.random.Generator, name_the_stream: bool
) -> None:
    late_copy = cupy.RawKernel(LATE_COPY, "late_copy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for _ in range(3):
            x = whole_rows(random)
            source, late, buffer = cupy.asarray(x), cupy.zeros((3, 4), "f"), cupy.zeros((3, 4), "f")
            late_copy((1,), (x.size,), (source, late, np.int64(SLOW_CYCLES)))
            results = model.run(
                {"x": late},
                into={"z": buffer},
                keep_on_device=True,
                stream=stream if name_the_stream else None,
            )
            late.fill(0)
            assert_affine({"y": cupy.from_dlpack(results["y"]).get(), "z": buffer.get()}, x)
            del results  # Before the stream that it was exported to.
    assert (model.stats()["bytes_uploaded"], model.stats()["bytes_downloaded"]) == (0, 0)


def test_a_result_keeps_its_stream_alive(
    cupy: Any, model: ortlane.Model, random: np.random.Generator
) -> None:
    class OwnStream:
        def __init__(self) -> None:
            self.stream = cupy.cuda.Stream(non_blocking=True)

        def __cuda_stream__(self) -> tuple[int, int]:
            return 0, self.stream.ptr

    x, stream = whole_rows(random), OwnStream()
    alive = weakref.ref(stream)
    results = model.run({"x": cupy.asarray(x)}, keep_on_device=True, stream=stream)
    assert_affine(downloaded(results), x)
    exported = cupy.from_dlpack(results["y"])
    del stream, results
    gc.collect()
    model.trim()
    assert alive() is not None
    del exported
    model.trim()
    assert alive() is None


def test_a_strided_array_is_refused(cupy: Any, model: ortlane.Model) -> None:
    with fails("invalid_argument", "not contiguous"):
        model.run({"x": cupy.zeros((6, 4), "f")[::2]})


def test_from_dlpack_copies_when_it_is_asked_to(
    cupy: Any, model: ortlane.Model, random: np.random.Generator
) -> None:
    y = model.run({"x": whole_rows(random)}, keep_on_device=True)["y"]
    wanted, shared, copy = y.numpy(), cupy.from_dlpack(y), cupy.from_dlpack(y, copy=True)
    shared.fill(0)
    assert copy.data.ptr != shared.data.ptr and wanted.any()
    del y, shared
    model.close()
    np.testing.assert_array_equal(copy.get(), wanted)
