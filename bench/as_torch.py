"""Turns an ONNX model, for one set of shapes, into a function that `torch.compile` takes whole.

So the rival computes the same function on the same weights, and its answers can be checked. Only
the operators of the benchmark's models are known.
"""

import math
import operator
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper
from torch import Tensor, fx
from torch.nn import functional

Attributes = dict[str, Any]

PLAIN: dict[str, Callable[..., Tensor]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "Pow": operator.pow,
    "MatMul": torch.matmul,
    "Sqrt": torch.sqrt,
    "Erf": torch.erf,
    "Tanh": torch.tanh,
    "Relu": torch.relu,
    "Sigmoid": torch.sigmoid,
    "Softplus": functional.softplus,
}
# Their inputs after the first are sizes or axes, which PyTorch takes as numbers.
TAKE_NUMBERS = {"Reshape", "Squeeze", "Unsqueeze", "Slice", "Split"}
CASTS = {onnx.TensorProto.FLOAT: torch.float32, onnx.TensorProto.FLOAT16: torch.float16}


def _padded(x: Tensor, kernel: Sequence[int], given: Attributes, fill: float) -> tuple[Tensor, Any]:
    """The input, and the padding that is left for the operator itself."""
    if given.get("auto_pad") != b"SAME_UPPER":
        return x, given.get("pads", [0, 0])[:2]
    height, width = kernel[0] - 1, kernel[1] - 1
    sides = [width // 2, width - width // 2, height // 2, height - height // 2]
    return functional.pad(x, sides, value=fill), 0


def _conv(given: Attributes, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    x, padding = _padded(x, weight.shape[2:], given, 0)
    strides = given.get("strides", 1)
    return functional.conv2d(x, weight, bias, strides, padding, groups=given.get("group", 1))


def _max_pool(given: Attributes, x: Tensor) -> Tensor:
    x, padding = _padded(x, given["kernel_shape"], given, -math.inf)
    return functional.max_pool2d(x, given["kernel_shape"], given["strides"], padding)


def _slice(
    given: Attributes, x: Tensor, starts: list[int], ends: list[int], axes: list[int], *_: object
) -> Tensor:
    for start, end, axis in zip(starts, ends, axes, strict=True):
        x = x[(slice(None),) * (axis % x.dim()) + (slice(start, end),)]
    return x


def _unsqueeze(given: Attributes, x: Tensor, axes: list[int] | None = None) -> Tensor:
    for axis in axes or given["axes"]:
        x = x.unsqueeze(axis)
    return x


def _gather(given: Attributes, x: Tensor, indices: Tensor) -> Tensor:
    return x[(slice(None),) * given.get("axis", 0) + (indices,)]


def _transpose(x: Tensor, order: list[int]) -> Tensor:
    """Attention's keys take two steps, as in PyTorch's own models, or inductor's fusion fails."""
    return x.permute(0, 2, 1, 3).transpose(-2, -1) if order == [0, 2, 3, 1] else x.permute(order)


WITH_ATTRIBUTES: dict[str, Callable[..., Any]] = {
    "Conv": _conv,
    "MaxPool": _max_pool,
    "Slice": _slice,
    "Unsqueeze": _unsqueeze,
    "Gather": _gather,
    "AveragePool": lambda a, x: functional.avg_pool2d(x, a["kernel_shape"], a["strides"]),
    "GlobalAveragePool": lambda a, x: x.mean((2, 3), keepdim=True),
    "ReduceMean": lambda a, x: x.mean(a["axes"], keepdim=bool(a.get("keepdims", 1))),
    "Gemm": lambda a, x, w, b: torch.addmm(b, x, w.t() if a.get("transB") else w),
    "LayerNormalization": lambda a, x, w, b: functional.layer_norm(x, w.shape, w, b, a["epsilon"]),
    "HardSigmoid": lambda a, x: (a["alpha"] * x + a["beta"]).clamp(0, 1),
    "Softmax": lambda a, x: x.softmax(a.get("axis", -1)),
    "Cast": lambda a, x: x.to(CASTS[a["to"]]),
    "Flatten": lambda a, x: x.flatten(1),
    "Reshape": lambda a, x, to: x.reshape([size or x.shape[at] for at, size in enumerate(to)]),
    "Squeeze": lambda a, x, axes=None: x.squeeze(tuple(axes or a["axes"])),
    "Transpose": lambda a, x: _transpose(x, list(a["perm"])),
    "Concat": lambda a, *parts: torch.cat(parts, a["axis"]),
    "Split": lambda a, x: x.chunk(2, a["axis"]),
}


def _widen(graph: onnx.GraphProto) -> bool:
    """Makes a float16 graph float32, or the CPU provider would rewrite it. True if it was one."""
    halves = [each for each in graph.initializer if each.data_type == onnx.TensorProto.FLOAT16]
    for half in halves:
        half.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(half).astype("f"), half.name))
    for port in [*graph.input, *graph.output]:
        if port.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16:
            port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return bool(halves)


def _without_shape_arithmetic(
    model: onnx.ModelProto, shapes: Mapping[str, Sequence[int]]
) -> onnx.GraphProto:
    for port in model.graph.input:
        for dimension, size in zip(port.type.tensor_type.shape.dim, shapes[port.name], strict=True):
            dimension.dim_value = size
    del model.graph.value_info[:]
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = f"{folder}/folded.onnx"
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath).graph


def _operation(node: onnx.NodeProto) -> Callable[..., Any]:
    if node.op_type in PLAIN:
        return PLAIN[node.op_type]
    if node.op_type not in WITH_ATTRIBUTES:
        raise NotImplementedError(f"{node.op_type} has no counterpart here.")
    apply = WITH_ATTRIBUTES[node.op_type]
    given = {each.name: helper.get_attribute_value(each) for each in node.attribute}

    def operation(*inputs: object) -> Any:
        return apply(given, *inputs)

    return operation


def as_torch(path: Path, shapes: Mapping[str, Sequence[int]], device: str) -> fx.GraphModule:
    """It takes the inputs in the model's order, and returns the outputs as a tuple.

    Its convolutions' weights are channels last, so their results are too.
    """
    model = onnx.load(path)
    floats = torch.float16 if _widen(model.graph) else torch.float32
    source = _without_shape_arithmetic(model, shapes)
    constants = {each.name: numpy_helper.to_array(each) for each in source.initializer}
    filters = {node.input[1] for node in source.node if node.op_type == "Conv"}
    graph, weights = fx.Graph(), torch.nn.Module()
    values = {port.name: graph.placeholder(f"input{at}") for at, port in enumerate(source.input)}

    def value(name: str) -> object:
        if name not in values:
            constant = constants[name]
            # As in a model written in PyTorch, so that the compiler's patterns match.
            if constant.ndim == 0 and constant.dtype.kind == "f":
                return constant.item()
            tensor = torch.tensor(constant, device=device)
            tensor = tensor.to(floats) if tensor.is_floating_point() else tensor
            if name in filters:
                tensor = tensor.contiguous(memory_format=torch.channels_last)
            parameter = torch.nn.Parameter(tensor, requires_grad=False)
            weights.register_parameter(f"weight{len(values)}", parameter)
            values[name] = graph.get_attr(f"weight{len(values)}")
        return values[name]

    for node in source.node:
        if node.op_type in TAKE_NUMBERS:
            inputs = [value(node.input[0]), *(constants[name].tolist() for name in node.input[1:])]
        else:
            inputs = [value(name) for name in node.input]
        made = graph.call_function(_operation(node), tuple(inputs))
        for at, name in enumerate(node.output):
            several = len(node.output) > 1
            values[name] = graph.call_function(operator.getitem, (made, at)) if several else made
    graph.output(tuple(values[port.name] for port in source.output))
    return fx.GraphModule(weights, graph).eval()
