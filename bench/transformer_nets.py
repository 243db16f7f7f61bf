"""Two transformers with random weights, spelled out as exporters spell them."""

import numpy as np
import onnx
from net import Net
from onnx import TensorProto, helper


class Layers(Net):
    """The parts that the two share."""

    def __init__(self, dtype: type[np.floating]) -> None:
        super().__init__()
        self.dtype = dtype

    def normal(self, *shape: int, scale: float = 1, mean: float = 0) -> str:
        values = self.random.standard_normal(shape, dtype=np.float32) * scale + mean
        return self.constant(values.astype(self.dtype))

    def scalar(self, value: float) -> str:
        return self.constant(np.array(value, self.dtype))

    def reshape(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, self.constant(np.array(shape)))

    def linear(self, x: str, ins: int, outs: int, out: str = "") -> str:
        product = self.op("MatMul", x, self.normal(ins, outs, scale=ins**-0.5))
        return self.op("Add", product, self.normal(outs, scale=0.02), out=out)

    def norm(self, x: str, width: int, epsilon: float = 1e-6, out: str = "") -> str:
        weights = self.normal(width, scale=0.1, mean=1), self.normal(width, scale=0.02)
        return self.op("LayerNormalization", x, *weights, out=out, epsilon=epsilon)

    def mish(self, x: str) -> str:
        return self.op("Mul", x, self.op("Tanh", self.op("Softplus", x)))

    def gelu(self, x: str) -> str:
        error = self.op("Erf", self.op("Div", x, self.scalar(2**0.5)))
        doubled = self.op("Mul", x, self.op("Add", error, self.scalar(1)))
        return self.op("Mul", doubled, self.scalar(0.5))

    def attend(self, x: str, bias: str, rows: tuple[int, int], width: int, heads: int) -> str:
        """Gives [batch, tokens, heads, size]. `rows` are a Reshape's words for the first two."""

        def by_head(order: list[int]) -> str:
            split = self.reshape(self.linear(x, width, width), *rows, heads, width // heads)
            return self.op("Transpose", split, perm=order)

        scores = self.op("MatMul", by_head([0, 2, 1, 3]), by_head([0, 2, 3, 1]))
        scaled = self.op("Div", scores, self.scalar((width // heads) ** 0.5))
        weights = self.op("Softmax", self.op("Add", scaled, bias), axis=3)
        mixed = self.op("MatMul", weights, by_head([0, 2, 1, 3]))
        return self.op("Transpose", mixed, perm=[0, 2, 1, 3])


def chess_transformer(layers: int = 10, width: int = 256, heads: int = 8) -> onnx.ModelProto:
    """A token for each square, attention biases made from the board, and an attention policy."""
    net = Layers(np.float16)
    squares = net.op("Transpose", net.reshape("planes", -1, 112, 64), perm=[0, 2, 1])
    batch = net.op("Shape", "planes", end=1)
    table_shape = net.op("Concat", batch, net.constant(np.array([64, 64])), axis=0)
    table = net.op("Expand", net.normal(1, 64, 64), table_shape)
    x = net.reshape(net.op("Concat", squares, table, axis=2), -1, 176)
    x = net.reshape(net.mish(net.linear(x, 176, width)), -1, 64, width)
    x = net.op("Mul", x, net.normal(64, width, scale=0.1, mean=1))
    x = net.reshape(net.op("Add", x, net.normal(64, width, scale=0.1)), -1, width)

    def add_and_norm(x: str, branch: str) -> str:
        return net.norm(net.op("Add", x, net.op("Mul", branch, share)), width)

    share, to_biases = net.scalar((2 * layers) ** -0.25), net.normal(256, 4096, scale=1 / 16)
    for _ in range(layers):
        board = net.reshape(net.linear(x, width, 32), -1, 2048)
        board = net.norm(net.mish(net.linear(board, 2048, 256)), 256)
        board = net.norm(net.mish(net.linear(board, 256, 256 * heads)), 256 * heads)
        biases = net.op("MatMul", net.reshape(board, -1, heads, 256), to_biases)
        mixed = net.attend(x, net.reshape(biases, -1, heads, 64, 64), (-1, 64), width, heads)
        x = add_and_norm(x, net.linear(net.reshape(mixed, -1, width), width, width))
        x = add_and_norm(x, net.linear(net.mish(net.linear(x, width, 4 * width)), 4 * width, width))

    moves = net.mish(net.linear(x, width, width))
    source, target = (net.reshape(net.linear(moves, width, width), -1, 64, width) for _ in range(2))
    pairs = net.op("MatMul", source, net.op("Transpose", target, perm=[0, 2, 1]))
    pairs = net.reshape(net.op("Mul", pairs, net.scalar(width**-0.5)), -1, 4096)
    promotions = net.reshape(net.linear(target, width, 3), -1, 192)
    legal = net.constant(net.random.permutation(4288)[:1858])
    net.op("Gather", net.op("Concat", pairs, promotions, axis=1), legal, out="policy", axis=1)
    value = net.reshape(net.mish(net.linear(x, width, 32)), -1, 2048)
    net.op("Softmax", net.linear(net.mish(net.linear(value, 2048, 128)), 128, 3), out="wdl")
    return net.model({"planes": [112, 8, 8]}, {"policy": [1858], "wdl": [3]})


def bert(
    layers: int = 12, width: int = 768, heads: int = 12, words: int = 30522
) -> onnx.ModelProto:
    """BERT-base's encoder in float32, with minilm's ports."""
    net = Layers(np.float32)
    zero, length = net.constant(np.array([0])), net.op("Shape", "input_ids", start=1)
    places = net.op("Slice", net.normal(512, width), zero, length)
    x = net.op("Gather", net.normal(words, width), "input_ids")
    x = net.op("Add", x, net.op("Gather", net.normal(2, width), "token_type_ids"))
    x = net.norm(net.op("Add", x, places), width, 1e-12)
    mask = net.op("Unsqueeze", "attention_mask", net.constant(np.array([1, 2])))
    hidden = net.op("Sub", net.scalar(1), net.op("Cast", mask, to=TensorProto.FLOAT))
    bias = net.op("Mul", hidden, net.scalar(-10000))
    for layer in range(layers):
        mixed = net.reshape(net.attend(x, bias, (0, 0), width, heads), 0, 0, width)
        x = net.norm(net.op("Add", net.linear(mixed, width, width), x), width, 1e-12)
        y = net.linear(net.gelu(net.linear(x, width, 4 * width)), 4 * width, width)
        out = "last_hidden_state" if layer == layers - 1 else ""
        x = net.norm(net.op("Add", y, x), width, 1e-12, out=out)
    rows = ["batch_size", "sequence_length"]
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, rows)
        for name in ("input_ids", "attention_mask", "token_type_ids")
    ]
    output = helper.make_tensor_value_info(x, TensorProto.FLOAT, [*rows, width])
    return net.with_ports(inputs, [output])
