"""Each rewrite gives plain ONNX Runtime's answers, and leaves alone what only looks the same."""

import re

import numpy as np
import onnx
import onnxruntime
import ortlane
import pytest
from python_support import AFFINE, build, fails, on_cpu
from rewrite_support import assert_close, changed, masks, published, tokens, with_constants

SIZES = [(1, 1), (1, 7), (3, 5), (6, 6)]

CONSTANTS = {
    **{f"w{name}": (24, 24) for name in "qkv"},
    **{f"b{name}": (24,) for name in "qkv"},
    **{"w3": (24, 72), "b3": (72,), "gain": (24,), "shift": (24,), "table": (1, 4, 1, 1)},
    **{"zero": 0.0, "half": 0.5, "one": 1.0, "two": 2.0, "root2": 2**0.5, "epsilon": 0.01},
    **{"lowest": float(np.finfo("f").min), "i0": 0, "i1": 1, "i2": 2},
    **{"l0": [0], "l1": [1], "l2": [2], "l3": [3], "last": [-1], "end": [2**62], "middle": [1, 2]},
    **{"cut": [0, 0, 4, 6], "cut3": [0, -1, 3, 4, 6], "merge": [0, 0, 24], "heads": [4, 6]},
    **{"odd_cut": [0, 4, -1, 6], "odd_merge": [-1, 1, 24], "open_cut": [0, 0, -1, 6]},
    **{"apart": [0, 0, 0, 6], "flat": [-1, 24], "by3": [-1, 3, 4, 6], "by6": [-1, 6, 4, 6]},
    **{"biases": (1, 4, 3, 3), "three": 3.0, "six": 6.0, "sixth": 1 / 6},
}

PROJECTIONS = """
    q0 = MatMul(x, wq)  q1 = Add(bq, q0)  q2 = Reshape(q1, cut)  q = Transpose<perm=[0,2,1,3]>(q2)
    k0 = MatMul(x, wk)  k1 = Add(k0, bk)  k2 = Reshape(k1, cut)  k = Transpose<perm=[0,2,3,1]>(k2)
    v0 = MatMul(x, wv)  v1 = Add(v0, bv)  v2 = Reshape(v1, cut)  v = Transpose<perm=[0,2,1,3]>(v2)
"""
ATTENTION = f"""(float[b, s, 24] x, int64[b, s] mask) => (float[] y) {{
    {PROJECTIONS}
    m0 = Unsqueeze(mask, middle)  m1 = Cast<to=1>(m0)  m2 = Sub(one, m1)  m = Mul(m2, lowest)
    s0 = MatMul(q, k)  s1 = Div(s0, two)  s2 = Add(s1, m)  p = Softmax<axis=3>(s2)
    c0 = MatMul(p, v)  c = Transpose<perm=[0,2,1,3]>(c0)  y = Reshape(c, merge)
}}"""


def packed(picks):
    return {
        PROJECTIONS: f"""a0 = MatMul(x, w3)  a1 = Add(a0, b3)  a2 = Reshape(a1, cut3)
            a = Transpose<perm=[2,0,3,1,4]>(a2)  {picks}  k = Transpose<perm=[0,1,3,2]>(key)"""
    }


SQUEEZES = "q = Squeeze(t0, l0)  key = Squeeze(t1, l0)  v = Squeeze(t2, l0)"

LAYER_NORM = """(float[b, s, 24] x) => (float[] y) {
    mean = ReduceMean<axes=[-1]>(x)  d = Sub(x, mean)  square = Pow(d, two)
    variance = ReduceMean<axes=[2]>(square)  e = Add(variance, epsilon)  root = Sqrt(e)
    n = Div(d, root)  scaled = Mul(n, gain)  y = Add(scaled, shift)
}"""

SKIP = """(float[b, s, 24] x) => (float[] y) {
    product = MatMul(x, wq)  biased = Add(bq, product)  sum = Add(biased, x)
    y = LayerNormalization<epsilon=0.5>(sum, gain, shift)
}"""

GELU = """(float[b, s, 24] x) => (float[] y) {
    a = Add(bq, x)  d = Div(a, root2)  e = Erf(d)  gate = Add(e, one)
    g = Mul(a, gate)  y = Mul(g, half)
}"""

POOL = """(float[b, s, 24] x) => (float[] y) {
    image = Reshape(x, cut)  y = ReduceMean<axes=[2, 3]>(image)
}"""

SWISH = """(float[b, s, 24] x) => (float[] y) {
    wide = Mul(x, two)  a = Add(wide, three)  c = Clip(a, zero, six)  p = Mul(x, c)  y = Div(p, six)
}"""

ONE_TOKEN = """(float[b, s, 24] x) => (float[] y) {
    token = Gather<axis=1>(x, l0)  heads_last = Reshape(token, cut)
    y = Transpose<perm=[0,2,1,3]>(heads_last)
}"""

GRAPHS = {
    "hard_sigmoid": SWISH,
    "attention": ATTENTION,
    "layer_norm": LAYER_NORM,
    "skip_layer_norm": SKIP,
    "bias_gelu": GELU,
    "global_pool": POOL,
    "unit_transpose": ONE_TOKEN,
}


def also(*outputs):
    return {"float[] y": ", ".join(f"float[] {name}" for name in ("y", *outputs))}


FORMS = {
    "hard_sigmoid": {
        "divided last": {},
        "divided first": {"Mul(x, c)": "Mul(sixth, c)", "Div(p, six)": "Mul(p, x)"},
    },
    "attention": {
        "BERT": {},
        "no mask": {"Add(s1, m)": "Identity(s1)"},
        "mask first": {"Add(s1, m)": "Add(m, s1)"},
        "mask of weights": {"Mul(m2, lowest)": "Mul(m2, root2)"},
        "mask for each head": {"m = Mul(m2, lowest)": "m = Mul(m2, table)"},
        "mask of queries and keys": {
            "m = Mul(m2": "t = Transpose<perm=[0,1,3,2]>(m2)  both = Max(m2, t)  m = Mul(both"
        },
        "mask of lower rank": {"m = Mul(m2, lowest)": "r = Gather(m1, i0)  m = Squeeze(r, l0)"},
        "key without bias": {"Add(k0, bk)": "Identity(k0)"},
        "scaled before the cut": {"q1 = Add(bq, q0)": "t = Add(bq, q0)  q1 = Mul(half, t)"},
        "scale from the shape": {
            "s0 = MatMul(q, k)": """n0 = Shape(q)  n1 = Slice(n0, last, end)  n2 = Cast<to=1>(n1)
                n3 = Sqrt(n2)  n4 = Div(one, n3)  n = Sqrt(n4)
                qs = Mul(q, n)  ks = Mul(k, n)  s0 = MatMul(qs, ks)"""
        },
        "cut from the shape": {
            "q2 = Reshape(q1, cut)": """n0 = Shape(x)  n1 = Slice(n0, l0, l2)
                n = Concat<axis=0>(n1, heads)  q2 = Reshape(q1, n)"""
        },
        "heads left open": {", cut)": ", open_cut)"},
        "another shape in the end": {"c, merge": "c, odd_merge"},
        "query that is an output": also("q"),
        "packed and gathered": packed("q = Gather(a, i0)  key = Gather(a, i1)  v = Gather(a, i2)"),
        "packed and split": packed(f"t0, t1, t2 = Split(a)  {SQUEEZES}"),
        "packed and sliced": packed(
            f"""t0 = Slice(a, l0, l1, l0)  t1 = Slice(a, l1, l2, l0)  t2 = Slice(a, l2, l3, l0)
            {SQUEEZES}"""
        ),
    },
    "layer_norm": {
        "by Pow": {},
        "by Mul": {"Pow(d, two)": "Mul(d, d)", "Mul(n, gain)": "Mul(gain, n)"},
        "with a mean that is an output": also("mean"),
    },
    "skip_layer_norm": {
        "with a bias": {},
        "residual first": {"Add(biased, x)": "Add(x, biased)"},
        "without bias or shift": {"Add(bq, product)": "Relu(product)", ", shift)": ")"},
        "with a sum that is read before": {"y = ": "z = Neg(sum)  y = ", **also("z")},
        "with sums that are outputs": also("sum", "biased"),
        "with a late gain": {"y = ": "late = Neg(gain)  y = ", "sum, gain": "sum, late"},
    },
    "bias_gelu": {
        "halved last": {},
        "halved first": {"Mul(a, gate)": "Mul(half, a)", "Mul(g, half)": "Mul(gate, g)"},
        "as one operator": {"Mul(g, half)": "com.microsoft.Gelu(a)"},
    },
    "global_pool": {
        "with its axes": {},
        "without": {"axes=[2, 3]": "axes=[-1, -2], keepdims=0"},
    },
    "unit_transpose": {
        "cut into heads": {},
        "moved to the end": {"[0,2,1,3]": "[0,2,3,1]"},
        "after two open axes": {
            "Gather<axis=1>(x, l0)": "Unsqueeze(x, l2)",
            "Reshape(token, cut)": "Neg(token)",
            "[0,2,1,3]": "[0,1,3,2]",
        },
    },
}

NEAR_MISSES = {
    "hard_sigmoid": {
        "another shift": {"wide, three": "wide, two"},
        "another top": {"zero, six": "zero, three"},
        "no bottom": {"zero, six": '"", six'},
        "another divisor": {"p, six": "p, three"},
        "times six": {"Div(p, six)": "Mul(p, six)"},
    },
    "attention": {
        "Softmax over the queries": {"axis=3": "axis=2"},
        "key from another tensor": {"k0 = MatMul(x": "other = Neg(x)  k0 = MatMul(other"},
        "weight that a call gives": {" mask)": " mask, float[24, 24] wq)"},
        "heads cut across the sequence": {
            "v2 = Reshape(v1, cut)  v = Transpose<perm=[0,2,1,3]>(v2)": "v = Reshape(v1, odd_cut)"
        },
        "heads merged otherwise": {
            "c = Transpose<perm=[0,2,1,3]>": "c = Transpose<perm=[0,2,3,1]>"
        },
        "heads kept apart": {"c, merge": "c, apart"},
        "scaled after the mask": {"p = Softmax<axis=3>(s2)": "t = Mul(s2, half)  p = Softmax(t)"},
        "scaled by zero": {"Div(s0, two)": "Mul(s0, zero)"},
        "scaled for each head": {"Div(s0, two)": "Mul(s0, table)"},
        "divisor": {"Div(s0, two)": "Div(two, s0)"},
        "scaled value": {"c0 = MatMul(p, v)": "t = Mul(v, half)  c0 = MatMul(p, t)"},
        "shifted query": {"s0 = MatMul(q, k)": "t = Add(q, one)  s0 = MatMul(t, k)"},
        "probabilities that are an output": also("p"),
        "packed in another order": packed(
            "q = Gather(a, i1)  key = Gather(a, i0)  v = Gather(a, i2)"
        ),
    },
    "layer_norm": {
        "another axis": {"axes=[-1]": "axes=[1]"},
        "variance of another axis": {"axes=[2]": "axes=[1]"},
        "not centred": {"Pow(d, two)": "Pow(x, two)"},
        "another sign": {"Sub(x, mean)": "Sub(mean, x)"},
        "another power": {"square = Pow(d, two)": "four = Mul(two, two)  square = Pow(d, four)"},
        "one gain for all": {"n, gain": "n, two"},
    },
    "skip_layer_norm": {
        "of rows": {"product = MatMul(x": "r = Gather(x, i0)  product = MatMul(r", ", x)": ", r)"},
        "broadcast": {"sum = Add(biased, x)": "t = ReduceMax<axes=[1]>(x)  sum = Add(t, biased)"},
        "statistics that are an output": {"y = ": "y, mean = ", **also("mean")},
        "four axes": {
            "sum = Add(biased, x)": "t = Unsqueeze(x, l0)  u = Neg(t)  v = Abs(u)  sum = Add(t, v)"
        },
    },
    "bias_gelu": {
        "another slope": {"a, root2": "a, two"},
        "gate of another tensor": {"Div(a,": "Div(x,"},
        "not halved": {"g, half": "g, two"},
        "one bias for all": {"Add(bq, x)": "Add(one, x)"},
    },
    "global_pool": {
        "other axes": {"[2, 3]": "[1, 2]"},
        "one axis": {"[2, 3]": "[3]"},
        "five axes": {
            "x, cut)": "x, more)",
            "image = ": "more = Concat<axis=0>(cut, l1)  image = ",
        },
    },
    "unit_transpose": {
        "any number of tokens": {"Reshape(token": "Reshape(x"},
        "two wide axes swapped": {"[0,2,1,3]": "[0,3,1,2]"},
        "an open axis moved": {"[0,2,1,3]": "[1,0,2,3]"},
        "reversed by default": {"<perm=[0,2,1,3]>": ""},
    },
}


def cases(table):
    return [
        pytest.param(name, changes, id=f"{name}, {form}")
        for name, forms in table.items()
        for form, changes in forms.items()
    ]


def plain(model):
    """Without ONNX Runtime's own fusions, which could share a mistake with ours."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [port.name for port in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def count_and_compare(model, name, random, sizes=SIZES, tolerance=2e-5, **options):
    ours, reference = on_cpu(model, rewrites={name: True}, threads=1, **options), plain(model)
    dtype = ours.inputs[0].dtype
    for batch, length in sizes:
        for mask in masks(random, batch, length):
            inputs = {"x": random.standard_normal((batch, length, 24)).astype(dtype)}
            inputs |= {"mask": mask} if name == "attention" else {}
            assert_close(ours.run(inputs), reference(inputs), tolerance)
    assert ours.report().notices == []
    return ours.report().rewrites


@pytest.mark.parametrize(("name", "changes"), cases(FORMS))
def test_a_rewrite_keeps_the_answers(name, changes, random):
    model = with_constants(changed(GRAPHS[name], changes), CONSTANTS)
    assert count_and_compare(model, name, random) == {name: 1}


@pytest.mark.parametrize(("name", "changes"), cases(NEAR_MISSES))
def test_a_near_miss_is_left_alone(name, changes, random):
    model = with_constants(changed(GRAPHS[name], changes), CONSTANTS)
    # ONNX Runtime's own fusion mistakes some of these for a LayerNormalization.
    assert count_and_compare(model, name, random, optimization="none") == {name: 0}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_float16_model_is_rewritten_where_that_loses_nothing(name, random):
    text = GRAPHS[name].replace("float[", "float16[").replace("to=1>", "to=10>")
    model = with_constants(text, {**CONSTANTS, "lowest": -30.0}, dtype=np.float16)
    places = 0 if name in ("skip_layer_norm", "attention") else 1
    assert count_and_compare(model, name, random, tolerance=2e-2) == {name: places}


def test_float16_attention_without_a_mask_is_fused(random):
    text = changed(
        ATTENTION, {"Add(s1, m)": "Identity(s1)", "float[": "float16[", "to=1>": "to=10>"}
    )
    model = with_constants(text, {**CONSTANTS, "lowest": -30.0}, dtype=np.float16)
    assert count_and_compare(model, "attention", random, tolerance=2e-2) == {"attention": 1}


def test_an_empty_input_of_concat_says_nothing_of_the_other_axes(random):
    text = """(float[n, 1, 1] none, float[b, s, w] x) => (float[] y) {
        both = Concat<axis=0>(none, x)  y = Transpose<perm=[0,2,1]>(both)
    }"""
    ours = on_cpu(with_constants(text, CONSTANTS), rewrites={"unit_transpose": True})
    x = random.standard_normal((2, 3, 4)).astype("f")
    got = ours.run({"none": np.zeros((0, 1, 1), "f"), "x": x})["y"]
    np.testing.assert_array_equal(got, x.transpose(0, 2, 1))


def test_attention_may_have_its_tokens_in_the_batch_as_lc0_does(random):
    flat = {
        **{"MatMul(x": "MatMul(rows", "q0 = ": "rows = Reshape(x, flat)  q0 = "},
        **{", cut)": ", by3)", "c, merge": "c, flat", "Add(s1, m)": "Add(s1, biases)"},
    }
    model = with_constants(changed(ATTENTION, flat), CONSTANTS)
    assert count_and_compare(model, "attention", random, [(1, 3), (4, 3)]) == {"attention": 1}
    other = {**flat, "Add(s1, m)": "Identity(s1)", "q1, by3": "q1, by6"}
    model = with_constants(changed(ATTENTION, other), CONSTANTS)
    assert count_and_compare(model, "attention", random, [(1, 6)]) == {"attention": 0}


def test_a_transpose_that_became_a_reshape_takes_an_empty_batch():
    ours = on_cpu(with_constants(ONE_TOKEN, CONSTANTS), rewrites={"unit_transpose": True})
    assert ours.report().rewrites == {"unit_transpose": 1}
    assert ours.run({"x": np.zeros((0, 3, 24), np.float32)})["y"].shape == (0, 4, 1, 6)


def test_an_old_softmax_spans_more_axes_by_default(random):
    old = changed(ATTENTION, {"Unsqueeze(mask, middle)": "Unsqueeze<axes=[1, 2]>(mask)"})
    for text, places in [(old, 1), (changed(old, {"<axis=3>": ""}), 0)]:
        model = with_constants(text, CONSTANTS, opset=11)
        assert count_and_compare(model, "attention", random) == {"attention": places}


def test_one_name_does_not_make_two_sizes_equal():
    text = changed(SKIP, {"] x)": "] x, float[b, s, 24] z)", "Add(biased, x)": "Add(biased, z)"})
    model = with_constants(text, CONSTANTS)
    assert on_cpu(model, rewrites={"all": True}).report().rewrites["skip_layer_norm"] == 0
    fixed = on_cpu(model, rewrites={"skip_layer_norm": True}, dimensions={"b": 2, "s": 3})
    assert fixed.report().rewrites == {"skip_layer_norm": 1}


def test_what_a_subgraph_reads_survives_in_a_file_that_is_out_of_order(random):
    branch = """yes = Less(zero, one)  z = If(yes) <
        then_branch = a () => (float[] t) { t = Neg(square) },
        else_branch = b () => (float[] u) { u = Neg(root) }>  y = """
    text = changed(LAYER_NORM, {"y = ": branch, **also("z")})
    model = onnx.load_from_string(with_constants(text, CONSTANTS))
    nodes = list(model.graph.node)
    model.graph.ClearField("node")
    model.graph.node.extend(reversed(nodes))
    assert count_and_compare(model.SerializeToString(), "layer_norm", random) == {"layer_norm": 1}


def test_minilm_is_fused_throughout(random):
    ours = ortlane.Model(published("minilm"), device="cpu", rewrites={"all": True}, threads=1)
    fired = {name: count for name, count in ours.report().rewrites.items() if count}
    assert fired == {"attention": 6, "bias_gelu": 6, "layer_norm": 13, "skip_layer_norm": 12}
    assert "attention 6, bias_gelu 6" in str(ours.report())
    reference = plain(published("minilm"))
    for batch, length in [(1, 32), (3, 9)]:
        for mask in masks(random, batch, length):
            inputs = tokens(random, mask)
            assert_close(ours.run(inputs), reference(inputs), 2e-5)


@pytest.mark.parametrize(
    ("name", "shapes", "places", "tolerance"),
    [
        (
            "ocr",
            [(1, 3, 48, 64), (2, 3, 48, 40)],
            {"attention": 2, "global_pool": 5, "layer_norm": 5, "skip_layer_norm": 4},
            1e-4,
        ),
        ("chess", [(2, 112, 8, 8)], {"global_pool": 10}, 1e-2),
    ],
)
def test_the_convolutional_models_keep_their_answers(name, shapes, places, tolerance, random):
    ours = ortlane.Model(published(name), device="cpu", rewrites={"all": True}, threads=1)
    assert {key: count for key, count in ours.report().rewrites.items() if count} == places
    reference, port = plain(published(name)), ours.inputs[0]
    for shape in shapes:
        inputs = {port.name: random.random(shape).astype(port.dtype)}
        assert_close(ours.run(inputs), reference(inputs), tolerance)


def test_a_name_overrides_all():
    model = with_constants(GELU, CONSTANTS)
    all_but_one = on_cpu(model, rewrites={"all": True, "bias_gelu": False}).report().rewrites
    assert set(all_but_one) == set(GRAPHS) - {"bias_gelu"}
    only_one = on_cpu(model, rewrites={"all": False, "bias_gelu": True}).report().rewrites
    assert only_one == {"bias_gelu": 1}
    assert on_cpu(model, rewrites={"all": False}).report().rewrites == {}


def test_an_unknown_name_is_refused_with_the_known_ones():
    with fails("invalid_argument", '"atention".* all, layer_norm, attention, '):
        on_cpu(build(AFFINE), rewrites={"atention": True})


def test_a_pipeline_adds_up_its_models():
    model = on_cpu(with_constants(GELU, CONSTANTS), rewrites={"all": False, "bias_gelu": True})
    both = ortlane.Pipeline([model, model], wires={"1.x": "0.y"})
    assert both.report().rewrites == {"bias_gelu": 2}


def test_rewrites_that_cannot_run_get_a_notice():
    old = build("(float[2] x) => (float[2] y) { y = Neg(x) }", opset=7)
    (notice,) = on_cpu(old, rewrites={"all": True}).report().notices
    assert "rewrites had no effect" in notice


@pytest.mark.parametrize(
    "changes",
    [
        {"x, cut)": "image, cut)"},
        {"image = Reshape(x, cut)": "image = Mul(image, two)"},
        {"image = Reshape(x, cut)": "image = Transpose<perm=[9, -4]>(x)"},
        {"image = Reshape(x, cut)": "image = Neg(y)"},
        {"y = ": "image = Neg(x)  y = "},
    ],
)
def test_a_broken_graph_is_refused_as_it_is_without_rewrites(changes):
    model = with_constants(changed(POOL, changes), CONSTANTS)
    with fails("invalid_model"):
        on_cpu(model, rewrites={"all": True}, precision="fp16")


def test_a_mask_that_widens_the_batch_is_left_alone():
    text = re.sub(r"float\[\w+, (\w+), 24\] x", r"float[1, \1, 24] x", ATTENTION)
    assert text != ATTENTION
    model = with_constants(text, CONSTANTS)
    assert on_cpu(model, rewrites={"attention": True}).report().rewrites == {"attention": 0}
