"""Writes the models whose nodes go to kernels of ours. Usage: node_models.py FOLDER"""

import sys
from pathlib import Path

import numpy as np
import onnx
from models import model, normal

TYPES = {"float": np.float32, "float16": np.float16}


def typed(kind, text, **weights):
    """Kernels of ours go only into a model with weights, so each gets one more output for that."""
    text = text.replace("=> (", "=> (T[1,64] extra, ", 1).replace("T[", kind + "[")
    text = text.replace("(", f"({kind}[1,64] spare, ", 1)
    text = text.rstrip().removesuffix("}") + " extra = MatMul(spare, heavy) }"
    weights["heavy"] = normal(64, 64)
    return model(
        text,
        **{
            name: value.astype(TYPES[kind])
            if isinstance(value, np.ndarray | np.floating)
            else value
            for name, value in weights.items()
        },
    )


def links(kind):
    """Every action, a chain that is too long for one kernel, and one whose middle is an output."""
    return typed(
        kind,
        """g (T[N,8] x, T[N,8] y) => (T[N,8] a, T[N,8] b, T[N,8] c, T[N,8] middle, T[N,8] d) {
          a0 = Add(x, y)  a1 = Sub(a0, row)  a2 = Sub(row, a1)  a3 = Mul(y, a2)  a4 = Div(a3, far)
          a5 = Add(a4, far)  a6 = Div(y, a5)  a = Relu(a6)
          b0 = LeakyRelu<alpha=0.3>(x)  b1 = Clip(b0, low, high)  b2 = Tanh(b1)
          b3 = HardSigmoid<alpha=2.0, beta=0.4>(b2)  b = Sigmoid(b3)
          c0 = Mul(x, far)  c1 = Gelu(c0)  c2 = com.microsoft.QuickGelu<alpha=1.3>(c1)
          c = HardSwish(c2)
          d0 = Mul(x, x)  middle = Sub(d0, y)  d1 = Tanh(middle)  d = Sub(d1, middle)
        }""",
        row=normal(8),
        far=np.float32(7),
        low=np.float32(-0.2),
        high=np.float32(0.6),
    )


def broadcasts(kind):
    return typed(kind, "g (T[] x, T[] y, T[] z) => (T[] r) { s = Sub(x, y) r = Mul(s, z) }")


def outer_product(kind):
    """Several links on a column, of which the next makes a matrix."""
    return typed(
        kind,
        """g (T[N,1] x, T[1,M] y, T[K,1,1] z) => (T[K,N,M] r) {
          a = Tanh(x)  b = Mul(a, x)  c = Sub(b, y)  d = Relu(c)  r = Mul(d, z)
        }""",
    )


def wide_stride(kind):
    """With some sizes its padding is negative."""
    text = """g (T[N,4,H,W] x) => (T[?,?,?,?] y) {
      y = Conv<auto_pad="SAME_UPPER", strides=[5,5]>(x, w)
    }"""
    return typed(kind, text, w=normal(3, 4, 2, 2))


def residual_norm(kind):
    """The normalisation is written out, and its sum has no other reader."""
    return typed(
        kind,
        """g (T[B,S,64] x) => (T[B,S,64] y) {
          bent = Tanh(x)  mixed = MatMul(bent, w)  sum = Add(x, mixed)
          mean = ReduceMean(sum, last)  centred = Sub(sum, mean)  square = Mul(centred, centred)
          variance = ReduceMean(square, last)  more = Add(variance, epsilon)  root = Sqrt(more)
          unit = Div(centred, root)  scaled = Mul(unit, gain)  y = Add(scaled, shift)
        }""",
        **dict(w=normal(64, 64, scale=0.1), gain=normal(64), shift=normal(64)),
        **dict(last=[-1], epsilon=np.float32(1e-3)),
    )


def biases(kind):
    return typed(
        kind,
        """g (T[N,4,H,W] x) => (T[?,?,?,?] a, T[?,?,?] b, T[?,?] c) {
          a0 = Conv<pads=[1,1,1,1]>(x, w0, b0)  a1 = Add(a0, x)  a = Relu(a1)
          line = ReduceMax<keepdims=0>(x, third)  b = Conv(line, w1, b1)
          row = ReduceMax<keepdims=0>(line, third)  c0 = Gemm(row, w2, b1)  c = Tanh(c0)
        }""",
        **dict(w0=normal(4, 4, 3, 3), w1=normal(5, 4, 1), w2=normal(4, 5)),
        **dict(b0=normal(4), b1=normal(5), third=[2]),
    )


def old_gemm(kind):
    text = "g (T[N,4] x) => (T[N,5] y) { p = Gemm(x, w, b)  q = Tanh(p)  y = Mul(q, b) }"
    made = typed(kind, text, w=normal(4, 5), b=normal(5))
    made.opset_import[0].version = 9
    return made


def halved_length(kind):
    """Its shape arithmetic is in floats."""
    return typed(
        kind,
        """g (T[N,L] x) => (T[N,?] y) {
          length = Shape<start=1>(x)  real = Cast<to=1>(length)  half = Constant<value_float=0.5>()
          longer = Add(real, half)  part = Mul(longer, half)  end = Cast<to=7>(part)
          cut = Slice(x, zero, end, one)  twice = Add(cut, cut)  y = Tanh(twice)
        }""",
        zero=[0],
        one=[1],
    )


def windows(kind):
    """Each way for a window to lie, with full, partial and single tiles of filters."""
    forms = [
        ("", (16, 6, 1, 1)),
        ("<pads=[2,0,1,3], strides=[2,3]>", (11, 6, 3, 2)),
        ("<dilations=[2,1], group=2, pads=[1,1,1,1]>", (18, 3, 2, 3)),
        ("<group=6, pads=[2,2,2,2]>", (6, 1, 5, 5)),
        ('<group=6, auto_pad="SAME_UPPER", strides=[2,2]>', (12, 1, 4, 3)),
        ('<auto_pad="SAME_LOWER", strides=[1,2]>', (3, 6, 2, 4)),
        ('<auto_pad="VALID">', (1, 6, 3, 3)),
    ]
    nodes, outputs, weights = "", "", {"third": [2], "w": normal(9, 6, 3), "b": normal(9)}
    for index, (attributes, shape) in enumerate(forms):
        weights[f"w{index}"] = normal(*shape)
        bias = ""
        if index % 2 == 0:
            weights[f"b{index}"], bias = normal(shape[0]), f", b{index}"
        nodes += f"y{index} = Conv{attributes}(x, w{index}{bias}) "
        outputs += f", T[?,?,?,?] y{index}"
    return typed(
        kind,
        f"""g (T[N,?,H,W] x) => (T[?,?,?] y{outputs}) {{ {nodes}
          line = ReduceMax<keepdims=0>(x, third)  y = Conv<pads=[1,2], strides=[2]>(line, w, b)
        }}""",
        **weights,
    )


def spectra():
    """Each form of STFT. The last one's step is not known at load."""
    return typed(
        "float",
        """g (T[N,L,1] x, T[N,L,2] pairs)
          => (T[?,?,?,2] a, T[?,?,?,2] b, T[?,?,?,2] c, T[?,?,?,2] d) {
          five = Constant<value_int=5>()  twenty = Constant<value_int=20>()
          sixteen = Constant<value_int=16>()  count = Size(x)
          a = STFT(x, five, window, twenty)  b = STFT(x, twenty, "", sixteen)
          c = STFT<onesided=0>(pairs, sixteen, window)  d = STFT(x, count, window)
        }""",
        window=normal(20),
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(spectra(), folder / "spectra_float32.onnx")
    chains = (links, broadcasts, outer_product, biases, old_gemm, halved_length)
    for make in (*chains, windows, wide_stride, residual_norm):
        for kind in TYPES:
            onnx.save(make(kind), folder / f"{make.__name__}_{np.dtype(TYPES[kind])}.onnx")
