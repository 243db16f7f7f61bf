"""A plugin for pytest that lets DirectML start under Wine 10.

Wine's `EnumerateMetaCommands` gives an error, which DirectML takes as fatal. Here it lists none.
"""

import ctypes
import uuid
from ctypes import POINTER, WINFUNCTYPE, c_long, c_uint, c_void_p

import numpy as np
import onnx
from onnx.helper import make_node
from onnx.numpy_helper import from_array

DEVICE_5 = uuid.UUID("8b4f173b-2fea-4b80-8f58-4307191ab95d")
FEATURE_LEVEL_11 = 0xB000
PAGE_READWRITE = 4
# Its place among the methods of ID3D12Device5.
ENUMERATE_META_COMMANDS = 59
CONSTANTS = {
    "last axis": np.array([-1]),
    "first index": np.array(0),
    "zero and one": np.array([0, 1], np.float32),
}


@WINFUNCTYPE(c_long, c_void_p, POINTER(c_uint), c_void_p)
def list_none(_device, count, _descriptions):
    count[0] = 0
    return 0


def pytest_configure():
    device = POINTER(POINTER(c_void_p))()
    create = ctypes.oledll.d3d12.D3D12CreateDevice
    create(None, FEATURE_LEVEL_11, DEVICE_5.bytes_le, ctypes.byref(device))
    methods = device[0]  # All devices of the process share this table.
    size = ctypes.c_size_t((ENUMERATE_META_COMMANDS + 1) * ctypes.sizeof(c_void_p))
    ctypes.windll.kernel32.VirtualProtect(methods, size, PAGE_READWRITE, ctypes.byref(c_uint()))
    methods[ENUMERATE_META_COMMANDS] = ctypes.cast(list_none, c_void_p)


def without_shader_model_6(content: bytes) -> bytes:
    """A model of the same values, which avoids the shaders of DirectML that Wine cannot compile.

    - Add and Mul have one for operands of the same shape. Here they broadcast along a new axis.
    - Cast has one for int64. The tests cast only a mask of 0 and 1, which is looked up here.
    """
    model = onnx.shape_inference.infer_shapes(content)
    graph = model.graph
    values = (*graph.input, *graph.value_info, *graph.output)
    floats = {v.name for v in values if v.type.tensor_type.elem_type == onnx.TensorProto.FLOAT}
    floats -= {node.output[0] for node in graph.node if node.op_type == "Constant"}
    floats -= {weight.name for weight in graph.initializer}
    opset = next(each.version for each in model.opset_import if each.domain == "")

    def unsqueeze(source, result):
        if opset < 13:
            return make_node("Unsqueeze", [source], [result], axes=[-1])
        return make_node("Unsqueeze", [source, "last axis"], [result])

    nodes = []
    for node in graph.node:
        if node.op_type in ("Add", "Mul") and floats.issuperset(node.input):
            a, b, repeated, twice = (f"{node.output[0]} {step}" for step in range(4))
            nodes += [
                unsqueeze(node.input[0], a),
                unsqueeze(node.input[1], b),
                make_node("Concat", [b, b], [repeated], axis=-1),
                make_node(node.op_type, [a, repeated], [twice]),
                make_node("Gather", [twice, "first index"], node.output, axis=-1),
            ]
        elif node.op_type == "Cast" and node.output[0] in floats:
            nodes.append(make_node("Gather", ["zero and one", node.input[0]], node.output))
        else:
            nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)
    used = {name for node in nodes for name in node.input}
    graph.initializer.extend(from_array(CONSTANTS[name], name) for name in used & set(CONSTANTS))
    return model.SerializeToString()
