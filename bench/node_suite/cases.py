"""The cases, as plain data that a worker can use without importing `onnx`."""

from __future__ import annotations

import random
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

_RANDOM_OPERATORS = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}
# It is searched for in a model's bytes, which covers subgraphs and functions.
_MATRIX_PRODUCT = re.compile(b"MatMul|Gemm|Conv|Einsum|Attention|LSTM")


@dataclass(frozen=True)
class Case:
    """One model with its published inputs and outputs. Without those, its inputs are generated."""

    name: str
    model: bytes | Path
    feed: dict[str, Any]
    expected: list[Any] | None
    rtol: float = 1e-3
    atol: float = 1e-7
    unseeded: bool = False
    """It draws random numbers without a seed, so only types and shapes can be compared."""
    seeded: bool = False
    """It draws random numbers with a seed, so a warm-up would change its later answers."""
    multiplies_matrices: bool = False
    """Tensor cores then round its values, and each kernel in its own way."""


def load_cases() -> list[Case]:
    """Every node case, in a fixed shuffled order, so that a shard or a cut-off run is a sample."""
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some reference outputs overflow on purpose.
        published = load_model_tests(kind="node")
    return _shuffled(list(map(_convert, published)))


def load_folder(folder: Path) -> list[Case]:
    """A case for each .onnx file, in a fixed shuffled order."""
    cases = []
    for path in folder.glob("*.onnx"):
        multiplies = bool(_MATRIX_PRODUCT.search(path.read_bytes()))
        cases.append(Case(path.stem, path, {}, None, multiplies_matrices=multiplies))
    return _shuffled(cases)


def _shuffled(cases: list[Case]) -> list[Case]:
    cases = sorted(cases, key=lambda case: case.name)
    random.Random(0).shuffle(cases)
    return cases


def canary() -> Case:
    """A case that any healthy process can run."""
    from onnx import TensorProto, helper

    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [2]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "canary", [x], [y])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    values = np.array([1, 2], np.float32)
    return Case("canary", model.SerializeToString(), {"x": values}, [-values])


def _convert(published: Any) -> Case:
    graph = published.model.graph
    inputs, outputs = published.data_sets[0]
    seeds = [
        any(each.name == "seed" for each in node.attribute) for node in graph.node if _draws(node)
    ]
    model = published.model.SerializeToString()
    return Case(
        name=published.name,
        model=model,
        feed={port.name: _plain(value) for port, value in zip(graph.input, inputs, strict=False)},
        expected=[_plain(value) for value in outputs],
        rtol=published.rtol,
        atol=published.atol,
        unseeded=not all(seeds),
        seeded=any(seeds),
        multiplies_matrices=bool(_MATRIX_PRODUCT.search(model)),
    )


def _plain(value: Any) -> Any:
    from onnx import TensorProto, numpy_helper

    if value is None:
        return None
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def _draws(node: Any) -> bool:
    may_train = node.op_type == "Dropout" and len(node.input) == 3
    return may_train or node.op_type in _RANDOM_OPERATORS
