"""Small models, saved in the current folder."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


def element_type(dtype) -> int:
    dtype = np.dtype(dtype)
    return onnx.TensorProto.STRING if dtype.kind in "US" else helper.np_dtype_to_tensor_dtype(dtype)


def port(name, dtype=np.float32, shape=None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), shape)


def save_model(nodes, inputs, outputs, weights=None, path="model.onnx") -> str:
    initializers = [numpy_helper.from_array(value, name) for name, value in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 3)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
    return path


def from_text(graph: str, path="model.onnx") -> str:
    """From a graph in ONNX's text syntax."""
    onnx.save(onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 18]> g ' + graph), path)
    return path


def plain(path, **inputs) -> dict[str, np.ndarray]:
    """What plain ONNX Runtime answers."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def identity_model(dtype=np.float32, source="x", result="y") -> str:
    """Takes any shape."""
    node = helper.make_node("Identity", [source], [result])
    return save_model([node], [port(source, dtype)], [port(result, dtype)])


def dense_model() -> str:
    """x [batch,4] and bias [3] give scores [batch,3] and best [batch]."""
    nodes = [
        helper.make_node("Gemm", ["x", "weights", "bias"], ["scores"]),
        helper.make_node("ArgMax", ["scores"], ["best"], axis=1, keepdims=0),
    ]
    return save_model(
        nodes,
        [port("x", shape=["batch", 4]), port("bias", shape=[3])],
        [port("scores", shape=["batch", 3]), port("best", np.int64, ["batch"])],
        {"weights": np.random.default_rng(0).standard_normal((4, 3), np.float32)},
    )
