from collections.abc import Iterator
from typing import Any

import ortlane
import pytest
from gpu_support import library, unavailable
from python_support import AFFINE, build


@pytest.fixture(scope="session")
def why_no_gpu() -> str:
    try:
        ortlane.Model(build(AFFINE), device="cuda").close()
    except ortlane.Error as error:
        if error.code != "unavailable":
            raise
        return str(error)
    return ""


@pytest.fixture(autouse=True)
def gpu(why_no_gpu: str) -> None:
    if why_no_gpu:
        unavailable(why_no_gpu)


@pytest.fixture
def torch(gpu: None) -> Any:
    module = library("torch")
    if not module.cuda.is_available():
        unavailable("This PyTorch cannot use the GPU.")
    return module


@pytest.fixture
def cupy(gpu: None) -> Any:
    return library("cupy")


@pytest.fixture
def jax(gpu: None) -> Any:
    module = library("jax")
    if module.default_backend() != "gpu":
        unavailable("This JAX cannot use the GPU.")
    return module


@pytest.fixture(params=["require", "off"])
def model(gpu: None, request: pytest.FixtureRequest) -> Iterator[ortlane.Model]:
    """`AFFINE` on each path. It is warm, since a capture would wait for a test's slow producer."""
    with ortlane.Model(build(AFFINE), device="cuda", graphs=request.param, lanes=2) as loaded:
        loaded.warm_up({"x": (3, 4)})
        yield loaded
        assert loaded.stats()["eager_runs" if request.param == "require" else "graph_replays"] == 0
