"""Evaluates an ONNX model in float64, with the `onnx` package's reference evaluator.

The classes here replace the operators that the package computes in float32, or too slowly for a
real network. They raise NotImplementedError for an attribute that they would get wrong.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

Array = NDArray[Any]
Attributes = dict[str, Any]

NARROW_FLOATS = {TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16}
_OPERATORS: list[type[OpRun]] = []


def _replaces(name: str) -> Callable[[Callable[..., Any]], None]:
    """Registers a function of the attributes that a node states, and of its inputs."""

    def register(compute: Callable[..., Any]) -> None:
        def run(self: OpRun, *inputs: Array, **_: object) -> tuple[Array, ...]:
            attributes = self.onnx_node.attribute
            given = {each.name: onnx.helper.get_attribute_value(each) for each in attributes}
            results = compute(given, *inputs)
            return tuple(map(np.asarray, results if isinstance(results, tuple) else [results]))

        _OPERATORS.append(type(name, (OpRun,), {"op_domain": "", "_run": run}))

    return register


def _along(axis: int, vector: Array, like: Array) -> Array:
    return vector.reshape(-1, *[1] * (like.ndim - 1 - axis % like.ndim)) if vector.ndim else vector


def _pads(given: Attributes, x: Array, kernel: tuple[int, ...]) -> list[tuple[int, int]]:
    mode, rank = given.get("auto_pad", b"NOTSET"), len(kernel)
    is_dilated = set(given.get("dilations", [1])) != {1}
    if is_dilated or given.get("ceil_mode") or mode not in (b"NOTSET", b"SAME_UPPER"):
        raise NotImplementedError(f"A window with {given}")
    if mode == b"NOTSET":
        pads = given.get("pads", [0] * 2 * rank)
        return list(zip(pads[:rank], pads[rank:], strict=True))
    axes = zip(x.shape[2:], kernel, given.get("strides", [1] * rank), strict=True)
    totals = [max(taps - (size % stride or stride), 0) for size, taps, stride in axes]
    return [(total // 2, total - total // 2) for total in totals]


def _taps(given: Attributes, x: Array, kernel: tuple[int, ...]) -> Iterator[Array]:
    """For each position in the window, a view of the elements that it meets."""
    strides = given.get("strides", [1] * len(kernel))
    for tap in np.ndindex(*kernel):
        axes = zip(tap, x.shape[2:], kernel, strides, strict=True)
        slices = [slice(at, size - taps + 1 + at, step) for at, size, taps, step in axes]
        yield x[(slice(None), slice(None), *slices)]


def _padded_taps(given: Attributes, x: Array, kernel: tuple[int, ...], fill: float) -> list[Array]:
    padded = np.pad(x, [(0, 0), (0, 0), *_pads(given, x, kernel)], constant_values=fill)
    return list(_taps(given, padded, kernel))


@_replaces("Conv")
def _conv(given: Attributes, x: Array, weight: Array, bias: Array | None = None) -> Array:
    groups, outs = given.get("group", 1), len(weight)
    columns = np.stack(_padded_taps(given, x, weight.shape[2:], 0), axis=2)
    grouped = columns.reshape(len(x), groups, weight[0].size, -1)
    products: Array = weight.reshape(groups, outs // groups, -1) @ grouped
    y = products.reshape(-1, outs, *columns.shape[3:])
    return y if bias is None else y + _along(1, bias, y)


@_replaces("ConvTranspose")
def _transposed(given: Attributes, x: Array, weight: Array, bias: Array | None = None) -> Array:
    is_grown = "output_shape" in given or any(given.get("output_padding", []))
    if is_grown or given.get("group", 1) != 1 or given.get("auto_pad", b"NOTSET") != b"NOTSET":
        raise NotImplementedError(f"ConvTranspose with {given}")
    kernel = weight.shape[2:]
    sizes = (np.array(x.shape[2:]) - 1) * given.get("strides", 1) + kernel
    y = np.zeros((len(x), weight.shape[1], *sizes))
    for tap, reached in zip(np.ndindex(*kernel), _taps(given, y, kernel), strict=True):
        reached += np.einsum("nc...,cm->nm...", x, weight[(..., *tap)], optimize=True)
    y = y[(..., *(slice(before, -after or None) for before, after in _pads(given, x, kernel)))]
    return y if bias is None else y + _along(1, bias, y)


@_replaces("MaxPool")
def _max_pool(given: Attributes, x: Array) -> Any:
    return np.max(_padded_taps(given, x, given["kernel_shape"], -np.inf), axis=0)


@_replaces("AveragePool")
def _average_pool(given: Attributes, x: Array) -> Any:
    kernel, pad_counts = given["kernel_shape"], given.get("count_include_pad", 0)
    counts = sum(_padded_taps(given, np.ones_like(x), kernel, pad_counts))
    return sum(_padded_taps(given, x, kernel, 0)) / counts


@_replaces("BatchNormalization")
def _batch_norm(given: Attributes, x: Array, *vectors: Array) -> Any:
    scale, bias, mean, variance = (_along(1, vector, x) for vector in vectors)
    return (x - mean) / np.sqrt(variance + given.get("epsilon", 1e-5)) * scale + bias


@_replaces("LayerNormalization")
def _layer_norm(given: Attributes, x: Array, scale: Array, bias: Array | float = 0) -> Any:
    axes = tuple(range(given.get("axis", -1) % x.ndim, x.ndim))
    deviation = np.sqrt(x.var(axes, keepdims=True) + given.get("epsilon", 1e-5))
    return (x - x.mean(axes, keepdims=True)) / deviation * scale + bias


@_replaces("Erf")
def _erf(given: Attributes, x: Array) -> Array:
    return np.fromiter(map(math.erf, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


@_replaces("Cast")
def _cast(given: Attributes, x: Array) -> Array:
    if given["to"] in NARROW_FLOATS:
        return x.astype(np.float64)
    wanted = onnx.helper.tensor_dtype_to_np_dtype(given["to"])
    # An index that is a whole number in float32, such as a T5 position bucket, must not drop by 1.
    return (x.astype(np.float32) if x.dtype.kind == "f" and wanted.kind == "i" else x).astype(
        wanted
    )


@_replaces("QuantizeLinear")
def _quantize(given: Attributes, x: Array, scale: Array, zero: Array) -> Any:
    axis, limits = given.get("axis", 1), np.iinfo(zero.dtype)
    steps = np.rint(x / _along(axis, scale, x)) + _along(axis, zero, x)
    return steps.clip(limits.min, limits.max).astype(zero.dtype)


@_replaces("DequantizeLinear")
def _dequantize(given: Attributes, x: Array, scale: Array, zero: Array) -> Any:
    axis = given.get("axis", 1)
    return (x.astype(np.float64) - _along(axis, zero, x)) * _along(axis, scale, x)


@_replaces("DynamicQuantizeLinear")
def _quantize_dynamically(given: Attributes, x: Array) -> tuple[Any, ...]:
    least = x.min(initial=0)
    scale = (x.max(initial=0) - least) / 255 or np.float64(1)
    zero = np.rint(-least / scale)
    return (np.rint(x / scale) + zero).clip(0, 255).astype(np.uint8), scale, zero.astype(np.uint8)


@_replaces("MatMulInteger")
def _integer_matmul(given: Attributes, a: Array, b: Array, a_zero: Array, b_zero: Array) -> Any:
    """Exact, since float64 holds every sum."""
    if a_zero.size > 1:
        raise NotImplementedError("MatMulInteger with a zero point for each row")
    return ((a.astype(np.float64) - a_zero) @ (b.astype(np.float64) - b_zero)).astype(np.int32)


def _widen(graph: onnx.GraphProto) -> None:
    tensors = list(graph.initializer)
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _widen(attribute.g)
            if attribute.HasField("t"):
                tensors.append(attribute.t)
    for tensor in (each for each in tensors if each.data_type in NARROW_FLOATS):
        values = numpy_helper.to_array(tensor).astype(np.float64)
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


def float64_reference(path: Path) -> Callable[[Mapping[str, Array]], list[Array]]:
    """The model's function, on the weights as they are stored, with no rounding to their type."""
    model = onnx.load(path)
    _widen(model.graph)
    evaluator = ReferenceEvaluator(model, new_ops=_OPERATORS)

    def run(feed: Mapping[str, Array]) -> list[Array]:
        wide = {name: x.astype(float) if x.dtype.kind == "f" else x for name, x in feed.items()}
        with np.errstate(all="ignore"):  # Models compute infinities that they then discard.
            values: Any = evaluator.run(None, wide, intermediate=True)
        for name, value in values.items():
            if value is not None and value.dtype in (np.float32, np.float16):
                raise NotImplementedError(f"{name} was computed in {value.dtype}")
        return [values[port.name] for port in model.graph.output]

    return run
