"""`precision="fp16"` rounds what it may, and keeps in float32 what float16 would ruin."""

import numpy as np
import onnx
import onnxruntime
import ortlane
import pytest
from python_support import AFFINE, build, on_cpu, oracle
from rewrite_support import assert_close, masks, published, tokens, with_constants

TOLERANCE = 1e-2
ALL = {"all": True}

CONSTANTS = {
    **{"w": (24, 24), "v": (24, 24), "bias": (24,), "gain": (24,)},
    **{"huge": np.eye(24) * 1e6, "tiny": np.eye(24) * 1e-9},
    **{"zero": 0.0, "one": 1.0, "two": 2.0, "big": 500.0, "shift": 20.0, "epsilon": 1e-12},
    **{"lowest": float(np.finfo("f").min), "highest": float(np.finfo("f").max)},
    **{"l0": [0], "l1": [1], "i0": 0, "i1": 1, "far": 5001, "near": 4977, "scales": [1, 1.0001]},
    **{"pads": [0, 1, 0, 0], "count": [24], "long": [1, 9999], "parts": [1, 24]},
}

# Each leads from `a`, the result of a product, to `b`, the operand of another.
MIDDLES = {
    "arithmetic": "s = Add(a, bias)  r = Relu(s)  b = Mul(r, two)",
    "squares by Pow": """l = Mul(a, big)  s = Pow(l, two)  m = ReduceMean<axes=[1]>(s)
        r = Sqrt(m)  b = Div(l, r)""",
    "squares by Mul": """l = Mul(a, big)  s = Mul(l, l)  m = ReduceMean<axes=[1]>(s)
        r = Sqrt(m)  b = Div(l, r)""",
    "LayerNormalization": "l = Mul(a, big)  b = LayerNormalization(l, gain, bias)",
    "Exp": "s = Add(a, shift)  e = Exp(s)  p = MatMul(e, v)  t = ReduceSum(e, l1)  b = Div(p, t)",
    "a long sum": """r = Abs(a)  t = Tile(r, long)  s = ReduceSum(t, l1)  u = Div(s, big)
        b = Add(a, u)""",
    "an epsilon": "z = Mul(a, zero)  e = Add(z, epsilon)  q = Div(z, e)  b = Add(a, q)",
    "a lower bound": "z = Mul(a, zero)  e = Clip(z, epsilon)  q = Div(z, e)  b = Add(a, q)",
    "an open bound": "b = Clip(a, zero, highest)",
    "a mask": """m = Mul(hidden, lowest)  s = Add(a, m)  b = Softmax(s)""",
    "a mask from the caller": "s = Add(a, added)  b = Softmax(s)",
    "a mask before a reshape": """s = Add(a, added)  t = Transpose(s)  p = Softmax<axis=0>(t)
        b = Transpose(p)""",
    "a mask by Where": "h = Cast<to=9>(hidden)  s = Where(h, lowest, a)  b = Softmax(s)",
    "a mask by ConstantOfShape": """m = ConstantOfShape<value=float[1]{-1e30}>(count)
        s = Add(a, m)  b = Softmax(s)""",
    "weights beyond its range": "h = MatMul(a, huge)  p = MatMul(h, v)  b = MatMul(p, tiny)",
    "positions": """n = Range(near, far, i1)  f = Cast<to=1>(n)  p = MatMul(f, w)  s = Sin(p)
        b = Add(a, s)""",
    "Resize": 'b = Resize(a, "", scales)',
    "Pad and Split": "p = Pad(a, pads, one)  h, b = Split<axis=1>(p, parts)",
    "an operator without a kernel": "r = Celu(a)  t, i = TopK(r, count)  b = Add(t, a)",
    "a subgraph": """r = Relu(a)  yes = Less(zero, one)  c = If(yes) <
        then_branch = g () => (float[] t) { t = Neg(r) },
        else_branch = h () => (float[] u) { u = Abs(a) }>  b = Add(c, r)""",
}


@pytest.mark.parametrize("middle", MIDDLES.values(), ids=MIDDLES)
def test_the_answer_is_only_rounded(middle, random):
    text = f"""(float[n, 24] x, float[n, 24] hidden, float[n, 24] added)
        => (float[] y, float[] a) {{
        a = MatMul(x, w)  {middle}  p2 = MatMul(b, v)  y = Add(p2, x) }}"""
    model = with_constants(text, CONSTANTS)
    hidden = 1 - masks(random, 5, 24)[-1].astype("f")
    inputs = {"x": random.standard_normal((5, 24), "f"), "hidden": hidden}
    inputs["added"] = hidden * np.finfo("f").min
    ours = on_cpu(model, precision="fp16", threads=1)
    got, wanted = ours.run(inputs), oracle(model, inputs)
    assert_close(got, wanted, TOLERANCE)
    assert (ours.report().precision, ours.report().notices) == ("fp16", [])
    assert np.abs(got["a"] - wanted["a"]).max() > 1e-5, "Nothing was rounded."


def test_what_follows_the_last_product_stays_in_float32(random):
    text = "(float[n, 24] x) => (float[] y) { a = MatMul(x, w)  s = Mul(a, big)  y = Mul(s, big) }"
    model, inputs = with_constants(text, CONSTANTS), {"x": random.standard_normal((5, 24), "f")}
    assert_close(on_cpu(model, precision="fp16").run(inputs), oracle(model, inputs), TOLERANCE)


def test_an_initializer_can_still_be_overridden(random):
    text = "(float[n, 24] x, float[24, 24] w) => (float[] y) { y = MatMul(x, w) }"
    model, inputs = with_constants(text, CONSTANTS), {"x": random.standard_normal((5, 24), "f")}
    ours = on_cpu(model, precision="fp16")
    for given in inputs, inputs | {"w": random.standard_normal((24, 24), "f")}:
        assert_close(ours.run(given), oracle(model, given), TOLERANCE)


def test_a_model_with_nothing_to_convert_says_so():
    report = on_cpu(build(AFFINE), precision="fp16").report()
    assert report.precision == "fp32"
    assert "runs as it was written" in report.notices[0]


def test_minilm_is_only_rounded(random):
    file = published("minilm")
    ours = ortlane.Model(file, device="cpu", precision="fp16", threads=1)
    stock = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    assert ours.report().precision == "fp16"
    assert ours.report().rewrites["layer_norm"] == 13
    for mask in masks(random, 2, 12):
        inputs = tokens(random, mask)
        (got,), (wanted,) = ours.run(inputs).values(), stock.run(None, inputs)
        assert_close({"y": got}, {"y": wanted}, TOLERANCE)


def widened(file):
    """A float16 model in float32."""
    model = onnx.load(file)
    for port in [*model.graph.input, *model.graph.output]:
        port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT16:
            wide = onnx.numpy_helper.to_array(tensor).astype("f")
            tensor.CopyFrom(onnx.numpy_helper.from_array(wide, tensor.name))
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("name", "shape", "fused"),
    [
        ("ocr", (2, 3, 48, 64), False),
        ("ocr", (2, 3, 48, 64), True),
        ("chess", (2, 112, 8, 8), True),
        ("resnet", (1, 3, 224, 224), False),
    ],
)
def test_the_convolutional_models_are_only_rounded(name, shape, fused, random):
    model = widened(published(name))
    ours = on_cpu(model, precision="fp16", rewrites={"all": fused}, threads=1)
    inputs = {ours.inputs[0].name: random.random(shape, "f")}
    assert (ours.report().precision, ours.report().notices) == ("fp16", [])
    assert_close(ours.run(inputs), oracle(model, inputs), 2 * TOLERANCE)


def test_a_float16_model_needs_no_conversion():
    report = ortlane.Model(published("chess"), device="cpu", precision="fp16").report()
    assert (report.precision, report.notices) == ("fp16", [])
