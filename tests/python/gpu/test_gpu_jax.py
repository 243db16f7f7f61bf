from typing import Any

import numpy as np
import ortlane
import pytest
from gpu_support import whole_rows
from python_support import assert_affine, fails


@pytest.fixture
def slowly(jax: Any) -> Any:
    """Returns its argument, at the end of work that JAX queues without waiting."""

    def compute(x: Any, matrix: Any) -> Any:
        for _ in range(20):
            matrix = jax.numpy.tanh(matrix @ matrix)
        return jax.numpy.where(matrix.sum() >= 0, x, 0)

    compiled, matrix = jax.jit(compute), jax.numpy.ones((4096, 4096), "float32")
    return lambda x: compiled(x, matrix)


def test_arrays_pass_both_ways_in_stream_order(
    jax: Any, slowly: Any, model: ortlane.Model, random: np.random.Generator
) -> None:
    for stream in (None, None, 0, 0):
        x = whole_rows(random)
        results = model.run({"x": slowly(x)}, keep_on_device=True, stream=stream)
        arrays = {name: jax.numpy.from_dlpack(each) for name, each in results.items()}
        del results
        assert {device.platform for device in arrays["y"].devices()} == {"gpu"}
        assert_affine({name: np.array(each) for name, each in arrays.items()}, x)
    assert (model.stats()["bytes_uploaded"], model.stats()["bytes_downloaded"]) == (0, 0)


def test_an_immutable_array_is_no_buffer(
    jax: Any, model: ortlane.Model, random: np.random.Generator
) -> None:
    with fails("invalid_argument", "read-only"):
        model.run({"x": whole_rows(random)}, into={"y": jax.numpy.zeros((3, 4), "float32")})
