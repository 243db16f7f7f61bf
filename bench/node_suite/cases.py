"""The cases, as plain data that a worker can use without importing `onnx`."""

from __future__ import annotations

import random
import warnings
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Case:
    """One model with its published inputs and outputs."""

    name: str
    model: bytes
    feed: dict[str, Any]
    expected: list[Any]
    rtol: float = 1e-3
    atol: float = 1e-7
    unseeded: bool = False
    """It draws random numbers without a seed, so only types and shapes can be compared."""


def load_cases() -> list[Case]:
    """Every node case, in a fixed shuffled order, so that a shard or a cut-off run is a sample."""
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some reference outputs overflow on purpose.
        published = load_model_tests(kind="node")
    cases = sorted(map(_convert, published), key=lambda case: case.name)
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
    return Case(
        name=published.name,
        model=published.model.SerializeToString(),
        feed={port.name: _plain(value) for port, value in zip(graph.input, inputs, strict=False)},
        expected=[_plain(value) for value in outputs],
        rtol=published.rtol,
        atol=published.atol,
        unseeded=any(map(_is_unseeded, graph.node)),
    )


def _plain(value: Any) -> Any:
    from onnx import TensorProto, numpy_helper

    if value is None:
        return None
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def _is_unseeded(node: Any) -> bool:
    may_train = node.op_type == "Dropout" and len(node.input) == 3
    draws = may_train or node.op_type in _RANDOM_OPERATORS
    return draws and all(attribute.name != "seed" for attribute in node.attribute)
