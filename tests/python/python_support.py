"""Models and checks that the Python tests share."""

import contextlib
import os
import subprocess
import sys
import textwrap
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
import ortlane
import pytest
from numpy.typing import NDArray

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

# Only a test that hangs waits this long.
PATIENCE_SECONDS = 60

AFFINE = """(float[n, 4] x) => (float[n, 4] y, float[n, 4] z)
    <float[4] scale = {1, 2, 3, 4}> { y = Mul(x, scale)  z = Add(y, x) }"""

# On the CPU it spins until `hold` is cleared in the caller's memory. It writes `y` first.
HELD = """(float[1] x, int32 hold) => (float[1] y, float[1] z) <int32 zero = {0}, bool go = {1}> {
    y = Neg(x)
    z = Loop("", go, y) <body = spin (int64 i, bool on, float[1] a) => (bool more, float[1] b) {
        more = Greater(hold, zero)
        b = Identity(a)
    }>
}"""


def build(graph: str, opset: int = 21) -> bytes:
    """A model from a graph in ONNX's text syntax."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "ai.onnx.ml" : 3]> test '
    return bytes(onnx.parser.parse_model(header + graph).SerializeToString())


def identity(onnx_type: str) -> bytes:
    return build(f"({onnx_type}[] x) => ({onnx_type}[] y) {{ y = Identity(x) }}")


def on_cpu(model: bytes, **options: Any) -> ortlane.Model:
    return ortlane.Model(model, device="cpu", **options)


def oracle(model: bytes, inputs: Mapping[str, object]) -> dict[str, Any]:
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_outputs()]
    return dict(zip(names, session.run(None, dict(inputs)), strict=True))


def assert_same(got: object, wanted: object) -> None:
    """Equal in type, order, dtype, shape and value."""
    assert type(got) is type(wanted)
    if isinstance(got, dict) and isinstance(wanted, dict):
        assert_same(list(got.items()), list(wanted.items()))
    elif isinstance(got, list | tuple) and isinstance(wanted, list | tuple):
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair)
    elif isinstance(wanted, np.ndarray):
        np.testing.assert_array_equal(got, wanted, strict=True)
    else:
        assert got == wanted


def assert_affine(results: object, x: NDArray[np.float32]) -> None:
    assert_same(results, oracle(build(AFFINE), {"x": np.ascontiguousarray(x)}))


def rows(random: np.random.Generator, count: int = 3) -> NDArray[np.float32]:
    return random.standard_normal((count, 4), dtype=np.float32)


@contextlib.contextmanager
def fails(code: ortlane.ErrorCode, pattern: str | None = None) -> Iterator[None]:
    with pytest.raises(ortlane.Error, match=pattern) as caught:
        yield
    assert caught.value.code == code


def free_run(value: float) -> dict[str, NDArray[Any]]:
    """Inputs with which `HELD` returns `-value` at once."""
    return {"x": np.array([value], np.float32), "hold": np.array(0, np.int32)}


class Blocker:
    """A model of one lane, and a request that runs on it until `release`."""

    def __init__(self, **options: Any) -> None:
        self.model = on_cpu(build(HELD), lanes=1, **options)
        slot = self.model.slot()
        slot.inputs["x"][:] = 1
        self._hold = slot.inputs["hold"]
        self._hold[...] = 1
        started = np.zeros(1, np.float32)
        self.future = slot.submit(into={"y": started})
        while started[0] == 0 and not self.future.done():
            time.sleep(0.001)

    def release(self) -> None:
        self._hold[...] = 0

    def __enter__(self) -> "Blocker":
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()
        self.model.close()


def run_script(script: str, quiet: bool = True, **environment: str) -> str:
    """Runs Python in a process that can import this module. It must exit cleanly."""
    folders = [str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")]
    done = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", textwrap.dedent(script)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, folders)), **environment},
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert done.returncode == 0, done.stderr
    assert not (quiet and done.stderr), done.stderr
    return done.stdout.strip()
