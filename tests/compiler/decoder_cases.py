"""One step of a small decoder, at several lengths of its cache."""

import numpy as np
import onnx
from case_graph import Graph, open_on_cpu, write_sample

WIDTH, HEADS, SIZE = 64, 2, 16
LENGTHS = 21, 2, 38, 7, 16


def layer(g, x, mask, query_heads):
    """Returns its result, its keys and its values. Several heads of queries may share those."""
    key, value = (
        g.Concat(g.input(1, HEADS, LENGTHS[0], SIZE), g.heads(x, WIDTH, HEADS, SIZE), axis=2)
        for _ in range(2)
    )

    def shared(cache):
        repeated = g.Expand(g.Unsqueeze(cache, [2]), [1, 1, query_heads // HEADS, 1, 1])
        return g.Reshape(repeated, [1, query_heads, -1, SIZE])

    keys = g.Mul(g.Transpose(shared(key), perm=(0, 1, 3, 2)), SIZE**-0.5)
    scores = g.Add(g.MatMul(g.heads(x, WIDTH, query_heads, SIZE), keys), mask)
    mixed = g.Transpose(g.MatMul(g.Softmax(scores), shared(value)), perm=(0, 2, 1, 3))
    added = g.linear(g.Reshape(mixed, [0, 0, -1]), query_heads * SIZE, WIDTH)
    return g.norm(g.Add(x, added), WIDTH), key, value


def write_decoder_case(folder, dtype, new_tokens):
    name = f"decoder_step_of_{new_tokens}_{dtype}"
    g = Graph(name, np.dtype(dtype), 21)
    x, mask = g.input(1, new_tokens, WIDTH), g.input(1, LENGTHS[0] + new_tokens)
    x, *first = layer(g, x, mask, HEADS)
    x, *second = layer(g, x, mask, 2 * HEADS)
    model = g.model([x, *first, *second])
    for port in model.graph.input:
        port.type.tensor_type.ClearField("shape")
    path = folder / name
    path.mkdir()
    onnx.save(model, path / "model.onnx")
    session = open_on_cpu(model)
    for number, length in enumerate(LENGTHS):
        shapes = [(1, new_tokens, WIDTH), (1, length + new_tokens), *[(1, HEADS, length, SIZE)] * 4]
        feed = {name: g.normal(*shape) for name, shape in zip(g.feed, shapes, strict=True)}
        write_sample(path, session, feed, number or "")
    return path


def write_decoder_cases(folder):
    kinds = ("float32", 1), ("float16", 1), ("float32", 5)
    return [write_decoder_case(folder, *kind) for kind in kinds]
