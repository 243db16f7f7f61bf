"""Values for a case's inputs, kept valid by asking plain ONNX Runtime on the CPU."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

from .cases import Case

Feed = dict[str, Any]

# For each call after the published one: may it change small inputs too? Those are mostly axes, pads
# and the like, whose new values ask for another plan, so they hold still until a graph has been
# captured and replayed. The last call comes back to that graph.
_CHANGES_SMALL_INPUTS = (False, False, False, False, True, True, False)
_SMALL = 8
# Older releases take any `size` for AffineGrid, and leave part of the output unwritten.
_UNCHECKED_INPUTS = {"size"}
# Tried in turn for all of a model's open dimensions.
_OPEN_SIZES = (2, 1, 32, 4)


def generate_feed(case: Case, judge: Any) -> Feed:
    """Inputs that the session `judge` accepts. Raises its last refusal if none is found."""
    rng = np.random.default_rng(zlib.crc32(case.name.encode()))
    for size in _OPEN_SIZES:
        least = int(size == _OPEN_SIZES[-1])  # At the last try, no integer is 0.
        feed = {port.name: _generate(port, size, least, rng) for port in judge.get_inputs()}
        if _output_shapes(judge, feed) is not None:
            return feed
    judge.run(None, feed)
    return feed


def _generate(port: Any, size: int, least: int, rng: np.random.Generator) -> Any:
    shape = [each if isinstance(each, int) and each >= 0 else size for each in port.shape]
    name = port.type.removeprefix("tensor(").removesuffix(")")
    if name == "string":
        return np.full(shape, "a", object)
    dtype = np.dtype("float32" if name == "float" else name)
    values = rng.standard_normal(shape) if dtype.kind == "f" else rng.integers(least, 2, shape)
    return np.asarray(values, dtype)


def changing_feeds(case: Case, judge: Any | None) -> list[Feed]:
    """The published feed, then others of the same shapes.

    `judge` is a CPU session. Without one, only large floating-point inputs change.
    """
    rng = np.random.default_rng(zlib.crc32(case.name.encode()))
    shapes = _output_shapes(judge, case.feed) if judge else None
    feeds = [case.feed]
    for small_too in _CHANGES_SMALL_INPUTS:
        feed = case.feed
        for position, (name, value) in enumerate(case.feed.items()):
            if name in _UNCHECKED_INPUTS:
                continue
            small = _is_array(value) and value.ndim <= 1 and value.size <= _SMALL
            changed = {**feed, name: _vary(value, rng)}
            if shapes is None:
                keep = _is_array(value) and value.dtype.kind == "f" and not small
            elif small_too:
                keep = _output_shapes(judge, changed) is not None
            else:
                keep = not (small and position > 0) and _output_shapes(judge, changed) == shapes
            feed = changed if keep else feed
        feeds.append(feed)
    return feeds


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray)


def _vary(value: Any, rng: np.random.Generator) -> Any:
    """Shuffling keeps indices in range and divisors from zero; shrinking keeps most domains."""
    if isinstance(value, list):
        return [_vary(item, rng) for item in value]
    if value is None:
        return None
    if value.dtype.kind == "b":
        return np.asarray(rng.random(value.shape) < 0.5)
    shuffled = rng.permutation(value.ravel()).reshape(value.shape)
    if value.dtype.kind != "f":
        return shuffled
    return np.asarray(shuffled * rng.uniform(0.5, 1, value.shape), value.dtype)


def _output_shapes(judge: Any, feed: Feed) -> list[Any] | None:
    try:
        return [getattr(output, "shape", None) for output in judge.run(None, feed)]
    except Exception:
        return None
