"""Reads inputs as `onnxruntime.InferenceSession.run` does."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from . import ort_values
from .errors import CallError
from .stock import wrappers

_TEXT = "tensor(string)"


def convert(feed: Mapping[str, Any], types: Mapping[str, str]) -> dict[str, Any]:
    """`types` has each input's declared type. What is simply wrong is left for the model."""
    return {name: convert_one(name, value, types.get(name, "")) for name, value in feed.items()}


def convert_one(name: str, value: Any, declared: str) -> Any:
    if isinstance(value, wrappers.OrtValue):
        return ort_values.from_ort_value(value._ortvalue, owner=value)
    if declared.startswith("optional("):
        declared = declared.removeprefix("optional(")[:-1]
    if isinstance(value, list) and declared.startswith("tensor("):
        value = _from_list(name, value, declared)
    if declared == _TEXT and isinstance(value, np.ndarray) and value.dtype == object:
        return np.array([str(item) for item in value.flat], object).reshape(value.shape)
    return value


def _from_list(name: str, value: list[Any], declared: str) -> Any:
    dtype = object if declared == _TEXT else ort_values.element_of(declared).dtype
    try:
        return np.array(value, dtype)
    except (TypeError, ValueError, OverflowError) as failure:
        message = f'Input "{name}" is a list that does not make a {declared}: {failure}'
        raise CallError("invalid_argument", message) from failure
