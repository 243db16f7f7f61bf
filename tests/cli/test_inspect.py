"""`ortlane inspect`, without a GPU."""

import numpy as np
import pytest
from cli_models import from_text, identity_model, port, save_model
from onnx import helper

CPU = ("--device", "cpu")
FLATTEN = """(float[N,4,2] x) => (float[N,8] y) <int64[1] first = {0}, int64[1] rest = {8}> {
    s = Shape(x) n = Gather(s, first) target = Concat<axis=0>(n, rest)
    r = Reshape(x, target) y = Neg(r) }"""
BRANCH = """(float[N,8] x, bool flag) => (float[N,8] y) { [chooser] y = If(flag) <
    then_branch = a () => (float[N,8] t) { t = Neg(x) },
    else_branch = b () => (float[N,8] e) { e = Abs(x) }> }"""


def layer(width=64) -> str:
    return save_model(
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        [port("x", shape=["batch", 64])],
        [port("y", shape=["batch", width])],
        {"w": np.ones((64, width), np.float32)},
    )


def test_shows_ports_weights_and_rows(ortlane):
    found = ortlane.json("inspect", layer(), *CPU)
    assert [(port["name"], port["dtype"], port["shape"]) for port in found["inputs"]] == [
        ("x", "float32", ["batch", 64])
    ]
    assert found["weights"]["bytes_by_dtype"] == {"float32": 64 * 64 * 4}
    assert found["graph"] == {"possible": True, "obstacles": []}
    assert found["batching"] == {"possible": True, "obstacle": None, "axes": {"x": 0, "y": 0}}
    assert "float32 [batch,64]" in ortlane("inspect", layer(), *CPU).stdout


def test_shape_arithmetic_is_no_round_trip(ortlane):
    assert ortlane.json("inspect", from_text(FLATTEN), *CPU)["nodes"] == {
        "predicted": True,
        "gpu": {"Neg": 1, "Reshape": 1},
        "shape_arithmetic": {"Concat": 1, "Gather": 1, "Shape": 1},
        "cpu": {},
        "round_trips": [],
    }


def test_the_shape_that_an_exporter_expands_to_is_no_round_trip(ortlane):
    graph = """(float[N,1] x, float[N,T] z) => (float[N,T] y) <int64 minus_one = {-1}> {
        sizes = Shape(z) rank = Shape(sizes) ones = ConstantOfShape<value = int64[1] {1}>(rank)
        open = Mul(ones, minus_one) is_open = Equal(sizes, open)
        target = Where(is_open, ones, sizes) y = Expand(x, target) }"""
    assert ortlane.json("inspect", from_text(graph), *CPU)["graph"]["obstacles"] == []


@pytest.mark.parametrize(
    ("graph", "reason", "round_trip"),
    [
        ("(float[N] x) => (int64[1,K] y) { [culprit] y = NonZero(x) }", "on the data", False),
        ("(float[N] x) => (float[N] y) { [culprit] y = RandomNormalLike(x) }", "random", False),
        (
            "(float[12] x, float[2] sizes) => (float[A,B] y)"
            "{ a = Abs(sizes) s = Cast<to=7>(a) [culprit] y = Reshape(x, s) }",
            'needs "s" on the host',
            True,
        ),
    ],
)
def test_names_the_node_that_prevents_a_graph(ortlane, graph, reason, round_trip):
    found = ortlane.json("inspect", from_text(graph), *CPU)
    [obstacle] = found["graph"]["obstacles"]
    assert obstacle["node"] == "culprit"
    assert reason in obstacle["reason"]
    assert found["nodes"]["round_trips"] == ([obstacle] if round_trip else [])
    assert obstacle["remedy"] in ortlane("inspect", "model.onnx", *CPU).stdout


def test_the_remedy_for_a_branch_works(ortlane):
    [obstacle] = ortlane.json("inspect", from_text(BRANCH), *CPU)["graph"]["obstacles"]
    assert obstacle["node"] == "chooser"
    assert "constants" in obstacle["remedy"]
    assert ortlane.json("inspect", "model.onnx", "--constants", "flag=true")["graph"]["possible"]


def test_a_branch_on_an_input_is_compiled_although_it_cannot_be_captured(ortlane):
    found = ortlane.json("inspect", from_text(BRANCH), *CPU)
    assert not found["graph"]["possible"]
    assert (found["plan"]["tier"], found["plan"]["kernels"]) == ("compiled", 1)


def test_previews_the_compiled_plan_for_guessed_or_given_shapes(ortlane):
    plan = {"tier": "compiled", "reason": None, "kernels": 1, "runtime_nodes": []}
    assert ortlane.json("inspect", layer(), *CPU)["plan"] == {**plan, "shapes": {"x": [1, 64]}}
    text = ortlane("inspect", "model.onnx", "--shape", "x=32x64", *CPU).stdout
    assert "compiled for x [32,64], into 1 kernel" in text
    assert "[2,3]" in ortlane.error("inspect", "model.onnx", "--shape", "x=2x3", *CPU, status=2)


def test_foretells_the_pieces_of_a_model_that_draws_noise(ortlane):
    layers = "".join(f"x{i + 1} = Sin(x{i}) " for i in range(50))
    model = from_text(f"""(float[N,8] x0) => (float[N,8] y) {{
        {layers} [noise] y = RandomNormalLike(x50) }}""")
    plan = ortlane.json("inspect", model, *CPU)["plan"]
    assert plan["tier"] == "in pieces"
    assert plan["reason"].startswith("piece 0 is compiled; piece 1 is eager, since")
    assert '"noise" draws random numbers' in plan["reason"]


def test_names_each_node_that_is_left_to_onnx_runtime(ortlane):
    model = from_text("""(float[N,8] x) => (float[N,8] y) <int64 axis = {1}> {
        a = Sin(x) b = Neg(a) [summer] c = CumSum(b, axis) y = Tanh(c) }""")
    plan = ortlane.json("inspect", model, *CPU)["plan"]
    [left] = plan["runtime_nodes"]
    assert (plan["tier"], plan["kernels"]) == ("compiled", 2)
    assert left["subject"] == 'the CumSum node "summer"'
    assert f"{left['subject']} {left['reason']}" in ortlane("inspect", model, *CPU).stdout


@pytest.mark.parametrize(
    ("nodes", "flags", "tier", "reason"),
    [
        ("y = Neg(x)", "--compile=false", "captured", "compile is off"),
        ("y = Neg(x)", "--graphs off", "eager", "graphs is off"),
        ("y = RandomNormalLike(x)", "", "eager", "random"),
        ("y = Hardmax(x)", "", "captured", "Hardmax"),
        ("s = Constant<value_ints=[7]>() y = Reshape(x, s)", "", None, "Give other shapes"),
    ],
)
def test_says_why_a_plan_would_not_be_compiled(ortlane, nodes, flags, tier, reason):
    model = from_text(f"(float[N] x) => (float[M] y) {{ {nodes} }}")
    plan = ortlane.json("inspect", model, *flags.split(), *CPU)["plan"]
    assert plan["tier"] == tier
    assert reason in plan["reason"]


def test_names_the_node_that_prevents_batching(ortlane):
    model = from_text("(float[N,8] x) => (float[N,8] y) { [mixer] y = Softmax<axis=0>(x) }")
    batching = ortlane.json("inspect", model, *CPU)["batching"]
    assert not batching["possible"]
    assert 'the Softmax node "mixer"' in batching["obstacle"]
    alone = ("--max-batch", "4", "--when-unbatchable", "run_alone", *CPU)
    assert ortlane.json("inspect", model, *alone)["batching"] == batching
    assert "not run: the model cannot be batched" in ortlane("check", model, *alone).stdout


def test_names_stay_plain_text_and_strings_prevent_a_graph(ortlane):
    text = ortlane("inspect", identity_model(str, source="\x1b[2Jx"), *CPU).stdout
    assert "\x1b" not in text
    assert "lives on the host" in text


def test_tensorrt_profiles_need_no_gpu(ortlane):
    words = ("--provider", "tensorrt", "--max-batch", "64")
    profiles = ortlane.json("inspect", layer(), *words)["profiles"]
    assert [p["min"] for p in profiles] == [1, *(p["max"] + 1 for p in profiles[:-1])]
    assert profiles[-1]["max"] == profiles[-1]["opt"] == 64
    assert profiles[-1]["provider_options"]["trt_profile_max_shapes"] == "x:64x64"
    others = ortlane.json("inspect", layer(32), *words)["profiles"]
    assert len({p["cache_key"] for p in profiles + others}) == 2 * len(profiles)


def test_a_dimension_without_a_range_is_a_note(ortlane):
    found = ortlane.json("inspect", layer(), "--provider", "tensorrt")
    assert not found.get("profiles")
    assert any("TensorRT needs the sizes of axis 0" in note for note in found["notes"])
