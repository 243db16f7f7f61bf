"""bench/accuracy.py, its float64 reference and its comparison of rankings."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

BENCH = Path(__file__).parents[2] / "bench"
SHAPES = {"w": (4, 4, 3, 2), "grouped": (6, 2, 3, 3), "b": (4,), "row": (8,)}
CONSTANTS = "float step = {0.03}, int8 zero = {3}, int8[8, 1] ints = {1, -7, 90, 4, 0, -128, 5, 6}"


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    return importlib.import_module


def save(path, nodes):
    text = f"""<ir_version: 9, opset_import: ["": 17]>
        net (float[1, 4, 7, 8] x) => (y) <{CONSTANTS}> {{ {nodes} }}"""
    model, random = onnx.parser.parse_model(text), np.random.default_rng(0)
    for name, shape in SHAPES.items():
        weight = random.uniform(0.1, 1, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Conv<pads = [1, 0, 2, 1], strides = [2, 1]>(x, w, b)",
        'y = Conv<auto_pad = "SAME_UPPER", strides = [2, 2], group = 2>(x, grouped)',
        "y = ConvTranspose<pads = [1, 0, 0, 1], strides = [2, 3]>(x, w, b)",
        "y = MaxPool<kernel_shape = [3, 2], pads = [1, 1, 1, 1], strides = [2, 2]>(x)",
        "y = AveragePool<kernel_shape = [3, 2], pads = [1, 1, 1, 1]>(x)",
        "y = AveragePool<kernel_shape = [3, 2], pads = [1, 1, 1, 1], count_include_pad = 1>(x)",
        "y = BatchNormalization<epsilon = 0.1>(x, b, b, b, b)",
        "y = LayerNormalization<epsilon = 0.1>(x, row, row)",
        "y = Erf(x)",
        "q = QuantizeLinear(x, step, zero) y = DequantizeLinear(q, step, zero)",
        "q, scale, offset = DynamicQuantizeLinear(x) y = MatMulInteger(q, ints, offset, zero)",
    ],
)
def test_the_reference_computes_what_ort_does(bench, tmp_path, nodes):
    path = save(tmp_path / "net.onnx", nodes)
    feed = {"x": np.random.default_rng(1).normal(size=(1, 4, 7, 8)).astype(np.float32)}
    (wanted,) = onnxruntime.InferenceSession(path).run(None, feed)
    (got,) = bench("float64_reference").float64_reference(path)(feed)
    assert got.shape == wanted.shape
    np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_the_reference_does_not_round_to_the_models_types(bench, tmp_path):
    path = save(tmp_path / "net.onnx", "half = Cast<to = 10>(x) y = Mul(half, half)")
    x = np.full((1, 4, 7, 8), 1 / 3, np.float32)
    (got,) = bench("float64_reference").float64_reference(path)({"x": x})
    assert (got == x.astype(np.float64) ** 2).all()


@pytest.mark.parametrize(("error", "is_met"), [(0.19, True), (0.21, False), (np.nan, False)])
def test_each_outputs_error_may_be_twice_plains(bench, error, is_met):
    def answers(*errors):
        return [[np.full(3, 1 + each) for each in errors]]

    row = bench("accuracy").compare(answers(0.5, 0.1), answers(0.5, error), answers(0, 0))
    assert (row["faults"] == []) == is_met


def test_a_swap_within_a_tie_is_not_counted(bench):
    swapped_pairs = bench("rankings").swapped_pairs
    exact = np.array([[1, 1.1, 5]])
    assert swapped_pairs(exact, exact) == 0
    assert swapped_pairs(np.array([[1.1, 1, 5]]), exact) == 1
    assert swapped_pairs(np.array([[1.1, 1, 5]]), exact, tie=0.2) == 0
    assert swapped_pairs(np.array([[1, 6, 5]]), exact, tie=0.2) == 1


def test_a_model_that_is_not_compiled_fails(tmp_path):
    save(tmp_path / "unet.onnx", "y = Erf(x)")
    flags = ["--only", "unet", "--device", "cpu", "--out", tmp_path / "out.json"]
    finished = subprocess.run(
        [sys.executable, BENCH / "accuracy.py", tmp_path, *flags], timeout=200
    )
    assert finished.returncode == 1
    rows = json.loads((tmp_path / "out.json").read_text())["unet"]
    assert [row["precision"] for row in rows] == ["auto", "fp32"]
    for row in rows:
        assert 0 < row["plain"] < 1e-6 and row["ratio"] == 1
        assert row["faults"][0].startswith("not replayed")
