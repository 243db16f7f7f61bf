"""Builds a case's graph, and writes it with ONNX Runtime's answers for `compiler_check`."""

import zlib

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper


class Graph:
    """`graph.Conv(x, w, pads=...)` adds a node. Arrays, lists and numbers become constants."""

    def __init__(self, name, dtype, opset):
        self.dtype, self.opset = dtype, opset
        self.random = np.random.default_rng(zlib.crc32(name.encode()))
        self.nodes, self.constants, self.feed, self.count = [], [], {}, 0

    def __getattr__(self, op):
        def add(*inputs, outputs=1, domain="", **attributes):
            self.count += 1
            names = [f"{op}_{self.count}_{index}" for index in range(outputs)]
            operands = [self.name_of(each) for each in inputs]
            self.nodes.append(helper.make_node(op, operands, names, domain=domain, **attributes))
            return names if outputs > 1 else names[0]

        return add

    def name_of(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value, self.dtype if isinstance(value, float) else None)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def normal(self, *shape, scale=1.0, mean=0.0):
        return (self.random.standard_normal(shape) * scale + mean).astype(self.dtype)

    def given(self, values):
        self.feed[name := f"x{len(self.feed)}"] = values
        return name

    def input(self, *shape, **distribution):
        return self.given(self.normal(*shape, **distribution))

    def conv(self, x, ins, outs, *window, group=1, **attributes):
        attributes.setdefault("pads", [size // 2 for size in window] * 2)
        scale = (ins / group * np.prod(window)) ** -0.5
        weights = self.normal(outs, ins // group, *window, scale=scale)
        return self.Conv(x, weights, self.normal(outs), group=group, **attributes)

    def linear(self, x, ins, outs):
        return self.Add(self.MatMul(x, self.normal(ins, outs, scale=ins**-0.5)), self.normal(outs))

    def norm(self, x, width):
        return self.LayerNormalization(x, self.normal(width, mean=1), self.normal(width))

    def silu(self, x):
        return self.Mul(x, self.Sigmoid(x))

    def heads(self, x, width, count, size, order=(0, 2, 1, 3)):
        split = self.Reshape(self.linear(x, width, count * size), [0, 0, count, size])
        return self.Transpose(split, perm=order)

    def size(self, x, axis):
        """As a list of one integer."""
        return self.Gather(self.Shape(x), [axis])

    def branch(self, build):
        """The subgraph of the nodes that `build` adds."""
        first = len(self.nodes)
        result = onnx.ValueInfoProto(name=self.Identity(build()))
        branch = helper.make_graph(self.nodes[first:], "branch", [], [result])
        del self.nodes[first:]
        return branch

    def model(self, outputs):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feed.items()
        ]
        ports = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "case", inputs, ports, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def in_bfloat16(model):
    """The same model with bfloat16 inside, and float32 at its ports."""
    graph = model.graph
    for port in graph.output:
        port.type.tensor_type.elem_type = TensorProto.FLOAT
    floats = [
        port.name for port in graph.input if port.type.tensor_type.elem_type == TensorProto.FLOAT
    ]
    floats += [tensor.name for tensor in graph.initializer if tensor.data_type == TensorProto.FLOAT]
    ports = [port.name for port in graph.output]
    for node in graph.node:
        for names in node.input, node.output:
            names[:] = [f"{name}/16" if name in floats + ports else name for name in names]
    graph.node.extend(
        helper.make_node("Cast", [name], [f"{name}/16"], to=TensorProto.BFLOAT16) for name in floats
    )
    graph.node.extend(
        helper.make_node("Cast", [f"{name}/16"], [name], to=TensorProto.FLOAT) for name in ports
    )
    return model


def write_model(folder, model, feed):
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    write_sample(folder, open_on_cpu(model), feed)


def open_on_cpu(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def write_sample(folder, session, feed, number=""):
    names = [port.name for port in session.get_outputs()]
    expected = dict(zip(names, session.run(None, feed), strict=True))
    np.savez(folder / f"inputs{number}.npz", **feed)
    np.savez(folder / f"expected{number}.npz", **expected)
