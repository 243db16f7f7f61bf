"""Builds graphs with random weights, node by node."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper


class Net:
    """Builds a float16 graph whose activations neither die out nor overflow."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.random = np.random.default_rng(0)

    def op(self, kind: str, *inputs: str, out: str = "", **attributes: Any) -> str:
        name = f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [out or name], name, **attributes))
        return out or name

    def constant(self, values: NDArray[Any]) -> str:
        self.weights.append(numpy_helper.from_array(values, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight_and_bias(self, shape: tuple[int, ...], gain: float) -> tuple[str, str]:
        scale = gain * np.sqrt(2 / np.prod(shape[1:]))
        weight = self.random.standard_normal(shape, dtype=np.float32) * scale
        bias = self.random.standard_normal(shape[0]) * 0.02
        return self.constant(weight.astype(np.float16)), self.constant(bias.astype(np.float16))

    def conv(self, x: str, ins: int, outs: int, size: int, stride: int = 1, gain: float = 1) -> str:
        weights = self.weight_and_bias((outs, ins, size, size), gain)
        return self.op("Conv", x, *weights, pads=[size // 2] * 4, strides=[stride] * 2)

    def dense(self, x: str, ins: int, outs: int, out: str = "") -> str:
        return self.op("Gemm", x, *self.weight_and_bias((outs, ins), 0.7), out=out, transB=1)

    def relu(self, x: str, out: str = "") -> str:
        return self.op("Relu", x, out=out)

    def model(self, inputs: dict[str, list[int]], outputs: dict[str, list[int]]) -> onnx.ModelProto:
        def ports(sizes: dict[str, list[int]]) -> list[onnx.ValueInfoProto]:
            return [
                helper.make_tensor_value_info(name, TensorProto.FLOAT16, ["batch", *rest])
                for name, rest in sizes.items()
            ]

        return self.with_ports(ports(inputs), ports(outputs))

    def with_ports(
        self, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]
    ) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, "net", inputs, outputs, self.weights)
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
