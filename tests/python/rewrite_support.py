"""What the tests of rewrites and of float16 share."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import pytest
from python_support import build


def published(name):
    folder = os.environ.get("ORTLANE_MODELS", Path(__file__).parents[2] / "build/models")
    file = Path(folder, f"{name}.onnx")
    if not file.exists():
        pytest.skip(f"needs {file}, which `make test` makes")
    return file


def changed(text, changes):
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    return text


def with_constants(graph, constants: Mapping[str, object], opset=17, dtype=np.float32):
    """A tuple is the shape of a random weight. Those that the graph does not name are left out."""
    model = onnx.load_from_string(build(graph, opset))
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    random = np.random.default_rng(1)
    for name, value in constants.items():
        if isinstance(value, tuple):
            array = random.standard_normal(value) / np.sqrt(value[0] if len(value) > 1 else 1)
        else:
            array = np.array(value)
        if array.dtype.kind == "f":
            array = array.astype(dtype)
        if any(name in node.input for node in model.graph.node) or f"({name}" in graph:
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model.SerializeToString()


def assert_close(got, wanted, tolerance):
    """In each output, relative to its largest value."""
    assert list(got) == list(wanted)
    for name, expected in wanted.items():
        assert np.isfinite(expected).all(), "The test's own model overflows."
        limit = tolerance * float(np.abs(expected).max(initial=0))
        np.testing.assert_allclose(got[name], expected, 0, limit, err_msg=name, strict=True)


def masks(random, batch, length):
    """One that hides nothing, one with holes, and one whose last row hides everything."""
    holes = random.integers(0, 2, (batch, length))
    holes[:, 0] = 1
    blind = holes.copy()
    blind[-1] = 0
    return np.ones_like(holes), holes, blind


def tokens(random, mask):
    return {
        "input_ids": random.integers(0, 30_000, mask.shape),
        "attention_mask": mask,
        "token_type_ids": random.integers(0, 2, mask.shape),
    }
