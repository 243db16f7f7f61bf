import os
import warnings
from pathlib import Path

import onnxruntime
import ortlane
import pytest
from ortlane.dropin import FallbackWarning, opening

from .models import AFFINE, build


@pytest.fixture(autouse=True)
def no_unexpected_fallback():
    """Also proves that the model is not loaded twice, which never happens without a warning."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", FallbackWarning)
        yield


@pytest.fixture(autouse=True)
def cpu_takes_the_path_of_a_gpu(request, monkeypatch):
    """ONNX Runtime's own session serves the CPU, which would leave ortlane's path untested."""
    if "as_shipped" not in request.fixturenames:
        monkeypatch.setattr(opening, "_HOST_PROVIDERS", ())


@pytest.fixture
def as_shipped():
    """A test that asks for this sees sessions on the CPU as programs do."""


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    try:
        ortlane.Model(build(AFFINE), device=request.param).close()
    except ortlane.Error as failure:
        if os.environ.get("ORTLANE_REQUIRE_GPU"):
            raise
        pytest.skip(f"No GPU: {failure}")
    return request.param


@pytest.fixture
def providers(device):
    return [f"{device.upper()}ExecutionProvider"]


@pytest.fixture
def path(tmp_path):
    file = tmp_path / "affine.onnx"
    file.write_bytes(build(AFFINE))
    return str(file)


@pytest.fixture
def stock(path):
    return onnxruntime.InferenceSession(path)


@pytest.fixture
def session(path, providers):
    return ortlane.InferenceSession(path, providers=providers)


@pytest.fixture
def patch(stock):
    """The oracle is made first, so it stays a plain session."""
    with ortlane.patch_onnxruntime() as applied:
        yield applied


@pytest.fixture
def bench(monkeypatch):
    """Makes the scripts that also run on a GPU importable."""
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "bench")
