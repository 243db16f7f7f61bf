"""Small models, inputs for them, and the comparison with plain ONNX Runtime."""

import subprocess
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import numpy_helper

HEADER = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3, "com.microsoft" : 1]>'

AFFINE = """
    affine (float[batch, 3] x) => (float[batch, 3] y, float[batch, 3] negated)
    <float[3] w = {2, 3, 4}> {
        y = Mul(x, w)
        negated = Neg(x)
    }"""


def build(graph: str) -> bytes:
    return onnx.parser.parse_model(HEADER + graph).SerializeToString()


def identity(kind: str) -> bytes:
    return build(f"same ({kind} x) => ({kind} y) {{ y = Identity(x) }}")


def overridable() -> bytes:
    """`AFFINE`, whose `w` a call may replace."""
    return build(AFFINE.replace("(float[batch, 3] x)", "(float[batch, 3] x, float[3] w)"))


def save_with_external_weights(folder: Any) -> bytes:
    model = onnx.load_from_string(build(AFFINE))
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.float32([2, 3, 4]), "w"))
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, size_threshold=0)
    return (folder / "model.onnx").read_bytes()


def build_operator_library(file: Any) -> None:
    """It has no operators, and counts in `calls` how often it is registered."""
    code = "int calls; void* RegisterCustomOps(void* options, void* api) { ++calls; return 0; }"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", file]
    subprocess.run(command, input=code, text=True, check=True)


def rows(seed: int, count: int = 2) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((count, 3), np.float32)


def assert_same(got: Any, wanted: Any) -> None:
    """Python types, element types, order and values."""
    assert type(got) is type(wanted)
    if isinstance(wanted, list):
        for ours, theirs in zip(got, wanted, strict=True):
            assert_same(ours, theirs)
    elif isinstance(wanted, np.ndarray):
        np.testing.assert_array_equal(got, wanted, strict=True)
    else:
        assert got == wanted


def assert_serves(session: Any, stock: Any, calls: int = 6) -> None:
    """ortlane answers that many distinct calls to `AFFINE` as `stock` does."""
    before = session.stats()["requests"]
    feeds = [{"x": rows(seed)} for seed in range(calls)]
    assert_same([session.run(None, f) for f in feeds], [stock.run(None, f) for f in feeds])
    assert session.stats()["requests"] == before + calls
    assert session.report().lanes > 0  # A plain session has none.


def assert_passed_through(session: Any, reason: str) -> None:
    """ONNX Runtime's own session serves it, which is no fallback."""
    report = session.report()
    assert report.fallbacks == [] and reason in report.notices[0] and reason in str(report)


def unseen(options: Any, setter: str, *arguments: Any) -> None:
    """Calls a setter as a program does before it has imported ortlane."""
    getattr(type(options), setter).__wrapped__(options, *arguments)


def adapter_for(weights: np.ndarray, folder: Any) -> Any:
    """It replaces `w` of `overridable()`."""
    content, file = onnxruntime.AdapterFormat(), str(folder / "w.onnx_adapter")
    content.set_parameters({"w": onnxruntime.OrtValue.ortvalue_from_numpy(weights)})
    content.export_adapter(file)
    adapter = onnxruntime.LoraAdapter()
    adapter.Load(file)
    return adapter


def assert_left_to_stock(session: Any, stock: Any, reason: str) -> None:
    feed = {"x": rows(0)}
    assert_same(session.run(None, feed), stock.run(None, feed))
    assert session.stats()["requests"] == 0
    assert reason in session.report().fallbacks[0].reason
    assert reason in str(session.report())
