"""`ortlane bench`, as far as a CPU can show it. No test here asserts a speed."""

import numpy as np
import onnx
import pytest
from cli_models import from_text

QUICK = ("--device", "cpu", "--seconds", "0.05")
SCALE = "(float[N,4] x, float k) => (float[N,4] y) { y = Mul(x, k) }"


def test_times_ortlane_beside_plain_for_each_number_of_callers(ortlane):
    found = ortlane.json("bench", from_text(SCALE), "--shape", "x=2x4", "--callers", "1,3", *QUICK)
    rows = found["timings"]
    assert [(row["name"], row["callers"]) for row in rows] == [
        ("plain", 1),
        ("ortlane", 1),
        ("plain", 3),
        ("ortlane", 3),
    ]
    assert {row["answers"] for row in rows} == {"right"}
    assert rows[1]["speedup"] == pytest.approx(rows[0]["median_us"] / rows[1]["median_us"])
    assert found["report"]["stats"]["requests"] > rows[1]["calls"] + rows[3]["calls"]


def test_shapes_rotate_and_scalars_can_be_named(ortlane):
    shapes = ("--shape", "x=1x4", "--shape", "k=", "--shape", "x=3x4")
    assert "vs plain" in ortlane("bench", from_text(SCALE), *shapes, *QUICK).stdout
    assert "[3,5]" in ortlane.error("bench", from_text(SCALE), *shapes[:-1], "x=3x5", *QUICK)


def test_open_sizes_are_guessed_among_those_that_the_model_runs(ortlane):
    model = from_text("""(float[N,L] x) => (float[N,L] y) <float[3] w = {1,2,3}>
        { y = Add(x, w) }""")
    found = ortlane.json("bench", model, *QUICK)
    assert [(row["batch"], row["answers"]) for row in found["timings"]] == [(1, "right")] * 2
    assert 'guessed: "x" [1,3]' in found["notes"][0]
    assert not ortlane.json("bench", from_text(SCALE), "--batch", "2", *QUICK)["notes"]


def test_given_inputs_are_timed(ortlane):
    model = from_text("""(float[N,4] x, int64[2] shape) => (float[A,B] y)
        { y = Reshape(x, shape) }""")
    assert "real values" in ortlane.error("bench", model, "--shape", "x=6x4", *QUICK)
    np.savez("in.npz", x=np.arange(24, dtype="f").reshape(6, 4), shape=[-1, 2])
    for flags, rows in {(): 6, ("--batch", "9"): 9}.items():
        found = ortlane.json("bench", model, "-i", "in.npz", *flags, *QUICK)
        assert [(row["batch"], row["answers"]) for row in found["timings"]] == [(rows, "right")] * 2
        assert not found["notes"]


def test_a_pipeline_is_timed_beside_a_chain_of_plain_sessions(ortlane):
    second = (
        "(float[N,4] a, float[N,4] x, float k) => (float[N,4] z) { d = Sub(a, x) z = Mul(d, k) }"
    )
    files = from_text(SCALE, "a.onnx"), from_text(second, "b.onnx")
    words = ("bench", *files, "--wires", "1.a=0.y", "--wires", "1.x=caller.other", *QUICK)
    for flags in [(), ("--constants", "k=3", "--max-batch", "4", "--callers", "2")]:
        rows = ortlane.json(*words, *flags)["timings"]
        assert [(row["name"], row["answers"]) for row in rows] == [
            ("plain", "right"),
            ("ortlane", "right"),
        ]
    assert "its own inputs" in ortlane.error(*words, "--constants", "1.k=3")
    assert "one model" in ortlane.error(*words, "--load", status=2)


def test_answers_that_vary_are_not_called_right(ortlane):
    model = from_text("(float[64] x) => (float[64] y) { y = RandomUniformLike(x) }")
    found = ortlane.json("bench", model, *QUICK)
    assert {row["answers"] for row in found["timings"]} == {"unchecked"}
    assert "vary" in found["notes"][0]


def test_sweeps_batch_sizes_and_callers(ortlane):
    words = ("bench", from_text(SCALE), "--batch", "1,6", "--callers", "1,3", *QUICK)
    rows = ortlane.json(*words)["timings"]
    assert [(row["batch"], row["callers"], row["name"]) for row in rows] == [
        (batch, callers, name)
        for batch in (1, 6)
        for callers in (1, 3)
        for name in ("plain", "ortlane")
    ]
    for row in rows:
        assert row["rows_per_second"] == pytest.approx(row["batch"] * row["calls_per_second"])
        assert (row["answers"], row["p99_us"] >= row["median_us"]) == ("right", True)


@pytest.mark.parametrize(
    ("graph", "flags"),
    [
        ("(float[N,4] x, float[2,N,4] h) => (float[2,N,4] y) { y = Add(x, h) }", ()),
        ("(float[N,L] x) => (float[N,L] y) { y = Neg(x) }", ("--shape", "x=1x9")),
        ("(float[4,N] x) => (float[4,N] y) { y = Neg(x) }", ("--batch-axis", "x=1")),
        ("(float[4,N] x) => (float[4,N] y) { y = Softmax<axis=0>(x) }", ("--max-batch", "8")),
    ],
)
def test_batch_sets_the_axis_that_holds_rows(ortlane, graph, flags):
    rows = ortlane.json("bench", from_text(graph), "--batch", "5", *flags, *QUICK)["timings"]
    assert [(row["batch"], row["answers"]) for row in rows] == [(5, "right")] * 2


def test_batch_needs_an_input_with_rows(ortlane):
    model = from_text("(float[1,L] x) => (float[1,L] y) { y = Neg(x) }")
    assert "batch_axis" in ortlane.error("bench", model, "--batch", "2", *QUICK)


def test_merged_and_padded_calls_are_checked_against_plain_ones(ortlane):
    model = from_text("(float[N,L] x) => (float[N,L] y) { y = Neg(x) }")
    flags = ("--max-batch", "4", "--max-delay", "2ms", "--pad", "L=8", "--callers", "4")
    found = ortlane.json("bench", model, "--shape", "x=1x3", "--shape", "x=1x6", *flags, *QUICK)
    assert {row["answers"] for row in found["timings"]} == {"right"}
    assert found["report"]["stats"]["batches"] < found["report"]["stats"]["batched_rows"]


def test_padding_that_changes_answers_is_wrong(ortlane):
    model = from_text("(float[N,L] x) => (float[N,L] y) { y = Softmax(x) }")
    words = ("bench", model, "--shape", "x=1x3", "--pad", "L=8", *QUICK)
    assert "Softmax" in ortlane.error(*words)
    done = ortlane(*words, "--assume-exact-padding", status=1)
    assert "WRONG" in done.stdout
    assert "--pad" in done.stderr


@pytest.mark.parametrize("preprocessor", ["bit_planes", "image:mean=0.5:std=0.2,0.3,0.4:bgr"])
def test_rivals_get_expanded_inputs_and_the_constants(ortlane, preprocessor):
    model = from_text("(float[N,3,8,8] x, float k) => (float[N,3,8,8] y) { y = Mul(x, k) }")
    flags = ("--preprocess", f"x={preprocessor}", "--constants", "k=3", "--max-batch", "4")
    found = ortlane.json("bench", model, *flags, *QUICK)
    assert [(row["batch"], row["answers"]) for row in found["timings"]] == [(1, "right")] * 2


def test_a_batch_that_plain_cannot_run_is_refused(ortlane):
    words = ("bench", from_text(SCALE.replace("N", "2")), "--max-batch", "2", *QUICK, "--batch")
    assert "right" in ortlane(*words, "2").stdout
    assert "Plain ONNX Runtime cannot make this call" in ortlane.error(*words, "3")


def test_what_fp16_rounds_is_not_a_wrong_answer(ortlane):
    layers = " ".join(f"p{at} = MatMul(x{at}, w)  x{at + 1} = Sin(p{at})" for at in range(7))
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        g (float[4,64] x0) => (float[4,64] x7) {{ {layers} }}""")
    weights = np.random.default_rng(0).standard_normal((64, 64), np.float32) / 4
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, "m.onnx")
    words = ("m.onnx", "--device", "cpu", "--precision", "fp16")
    (output,) = ortlane.json("check", *words)["outputs"]
    assert output["precision_cost"] > 2e-3, "It must be more than float32's tolerance."
    ortlane("bench", *words, "--seconds", "0.02")
