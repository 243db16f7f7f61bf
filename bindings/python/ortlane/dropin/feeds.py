"""Reads inputs as `onnxruntime.InferenceSession.run` does."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from . import ort_values
from .errors import CallError
from .fallback import NeedsStockError
from .stock import wrappers

_TEXT = "tensor(string)"


def convert(
    feed: Mapping[str, Any], types: Mapping[str, str], required: Container[str]
) -> dict[str, Any]:
    """`types` has each input's declared type. What is simply wrong is left for the model."""
    inputs = {}
    for name, value in feed.items():
        declared = types.get(name, "")
        if value is not None or declared.startswith("optional("):
            inputs[name] = convert_one(name, value, declared)
        elif name in required:
            # ONNX Runtime leaves it out, and fails only if a node comes to read it.
            raise NeedsStockError(f'the input "{name}" is None')
    return inputs


def convert_one(name: str, value: Any, declared: str) -> Any:
    if isinstance(value, wrappers.OrtValue):
        return ort_values.from_ort_value(value._ortvalue, owner=value)
    if declared.startswith("optional("):
        declared = declared.removeprefix("optional(")[:-1]
    if isinstance(value, list) and declared.startswith("tensor("):
        value = _from_list(name, value, declared)
    if declared == _TEXT and isinstance(value, np.ndarray):
        if value.dtype == object:
            return np.array([str(item) for item in value.flat], object).reshape(value.shape)
        if value.dtype.kind == "V":
            return np.array([item.tobytes() for item in value.flat], object).reshape(value.shape)
    return value


def _from_list(name: str, value: list[Any], declared: str) -> Any:
    dtype = object if declared == _TEXT else ort_values.element_of(declared).dtype
    try:
        return np.array(value, dtype)
    except (TypeError, ValueError, OverflowError) as failure:
        message = f'Input "{name}" is a list that does not make a {declared}: {failure}'
        raise CallError("invalid_argument", message) from failure
