"""Each rewrite gives plain ONNX Runtime's answers, and leaves alone what only looks the same."""

import numpy as np
import onnx
import onnxruntime
import ortlane
import pytest
from python_support import AFFINE, build, fails, on_cpu
from rewrite_support import assert_close, changed, masks, published, tokens, with_constants

SIZES = [(1, 1), (1, 7), (3, 5), (6, 6)]

CONSTANTS = {
    **{"gain": (24,), "shift": (24,), "zero": 0.0, "one": 1.0, "two": 2.0, "epsilon": 0.01},
    **{"three": 3.0, "six": 6.0, "sixth": 1 / 6, "l0": [0], "l2": [2], "cut": [0, 0, 4, 6]},
}

LAYER_NORM = """(float[b, s, 24] x) => (float[] y) {
    mean = ReduceMean<axes=[-1]>(x)  d = Sub(x, mean)  square = Pow(d, two)
    variance = ReduceMean<axes=[2]>(square)  e = Add(variance, epsilon)  root = Sqrt(e)
    n = Div(d, root)  scaled = Mul(n, gain)  y = Add(scaled, shift)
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
    "layer_norm": LAYER_NORM,
    "unit_transpose": ONE_TOKEN,
}


def also(*outputs):
    return {"float[] y": ", ".join(f"float[] {name}" for name in ("y", *outputs))}


FORMS = {
    "hard_sigmoid": {
        "divided last": {},
        "divided first": {"Mul(x, c)": "Mul(sixth, c)", "Div(p, six)": "Mul(p, x)"},
    },
    "layer_norm": {
        "by Pow": {},
        "by Mul": {"Pow(d, two)": "Mul(d, d)", "Mul(n, gain)": "Mul(gain, n)"},
        "with a mean that is an output": also("mean"),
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
    "layer_norm": {
        "another axis": {"axes=[-1]": "axes=[1]"},
        "variance of another axis": {"axes=[2]": "axes=[1]"},
        "not centred": {"Pow(d, two)": "Pow(x, two)"},
        "another sign": {"Sub(x, mean)": "Sub(mean, x)"},
        "another power": {"square = Pow(d, two)": "four = Mul(two, two)  square = Pow(d, four)"},
        "one gain for all": {"n, gain": "n, two"},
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


def count_and_compare(model, name, random, tolerance=2e-5, **options):
    ours, reference = on_cpu(model, rewrites={name: True}, threads=1, **options), plain(model)
    for batch, length in SIZES:
        inputs = {"x": random.standard_normal((batch, length, 24)).astype(ours.inputs[0].dtype)}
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
    model = with_constants(GRAPHS[name].replace("float[", "float16["), CONSTANTS, dtype=np.float16)
    assert count_and_compare(model, name, random, tolerance=2e-2) == {name: 1}


def test_an_empty_input_of_concat_says_nothing_of_the_other_axes(random):
    text = """(float[n, 1, 1] none, float[b, s, w] x) => (float[] y) {
        both = Concat<axis=0>(none, x)  y = Transpose<perm=[0,2,1]>(both)
    }"""
    ours = on_cpu(with_constants(text, CONSTANTS), rewrites={"unit_transpose": True})
    x = random.standard_normal((2, 3, 4)).astype("f")
    got = ours.run({"none": np.zeros((0, 1, 1), "f"), "x": x})["y"]
    np.testing.assert_array_equal(got, x.transpose(0, 2, 1))


def test_a_transpose_that_became_a_reshape_takes_an_empty_batch():
    ours = on_cpu(with_constants(ONE_TOKEN, CONSTANTS), rewrites={"unit_transpose": True})
    assert ours.report().rewrites == {"unit_transpose": 1}
    assert ours.run({"x": np.zeros((0, 3, 24), np.float32)})["y"].shape == (0, 4, 1, 6)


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
    assert fired == {"layer_norm": 13}
    assert "layer_norm 13" in str(ours.report())
    reference = plain(published("minilm"))
    for batch, length in [(1, 32), (3, 9)]:
        for mask in masks(random, batch, length):
            inputs = tokens(random, mask)
            assert_close(ours.run(inputs), reference(inputs), 2e-5)


def test_ocr_keeps_its_answers(random):
    ours = ortlane.Model(published("ocr"), device="cpu", rewrites={"all": True}, threads=1)
    assert {key: count for key, count in ours.report().rewrites.items() if count} == {
        "layer_norm": 5
    }
    reference = plain(published("ocr"))
    for shape in [(1, 3, 48, 64), (2, 3, 48, 40)]:
        inputs = {"x": random.random(shape, "f")}
        assert_close(ours.run(inputs), reference(inputs), 1e-4)


def test_a_name_overrides_all():
    model = with_constants(SWISH, CONSTANTS)
    all_but_one = on_cpu(model, rewrites={"all": True, "hard_sigmoid": False}).report().rewrites
    assert set(all_but_one) == set(GRAPHS) - {"hard_sigmoid"}
    only_one = on_cpu(model, rewrites={"all": False, "hard_sigmoid": True}).report().rewrites
    assert only_one == {"hard_sigmoid": 1}
    assert on_cpu(model, rewrites={"all": False}).report().rewrites == {}


@pytest.mark.parametrize("name", ["attention", "skip_layer_norm", "bias_gelu", "global_pool"])
def test_the_names_of_what_the_compiler_does_have_no_effect(name):
    report = on_cpu(with_constants(POOL, CONSTANTS), rewrites={name: True}).report()
    assert (report.rewrites, report.notices) == ({}, [])


def test_an_unknown_name_is_refused_with_the_known_ones():
    with fails("invalid_argument", '"atention".* all, layer_norm, hard_sigmoid, '):
        on_cpu(build(AFFINE), rewrites={"atention": True})


def test_a_pipeline_adds_up_its_models():
    model = on_cpu(with_constants(SWISH, CONSTANTS), rewrites={"all": False, "hard_sigmoid": True})
    both = ortlane.Pipeline([model, model], wires={"1.x": "0.y"})
    assert both.report().rewrites == {"hard_sigmoid": 2}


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
