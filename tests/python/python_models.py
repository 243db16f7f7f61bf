"""Models for the tests of batching, pipelines and sequences."""

from typing import Any

import numpy as np
from python_support import build, oracle

# These two are wired by the name "y".
DOUBLE = "(float[n, 4] x) => (float[n, 4] y) { y = Add(x, x) }"
SQUARE = "(float[n, 4] y) => (float[n, 4] z) { z = Mul(y, y) }"

# The order of the steps shows in the result, and the state has its rows on axis 1.
RECURRENT = """(float[n, 4] x, float[1, n, 4] h) => (float[n, 4] y, float[1, n, 4] hn)
    <int64[1] first = {0}> { hn = Sub(x, h)  flat = Squeeze(hn, first)  y = Add(flat, x) }"""
STATE = {"h": "hn"}


class PlainLoop:
    """One sequence of `RECURRENT`, stepped by hand on plain ONNX Runtime."""

    def __init__(self, h: Any = None) -> None:
        self.h = np.zeros((1, 1, 4), np.float32) if h is None else h

    def step(self, x: Any) -> dict[str, Any]:
        results = oracle(build(RECURRENT), {"x": x, "h": self.h})
        self.h = results.pop("hn")
        return results


def double_and_square(x: Any) -> dict[str, Any]:
    return oracle(build(SQUARE), oracle(build(DOUBLE), {"x": x}))
