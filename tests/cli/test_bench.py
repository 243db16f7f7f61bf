"""`ortlane bench`, as far as a CPU can show it. No test here asserts a speed."""

import onnx
import pytest


def save(text, name="model.onnx"):
    onnx.save(onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 18]>' + text), name)
    return name


QUICK = ("--device", "cpu", "--seconds", "0.05")
SCALE = "g (float[N,4] x, float k) => (float[N,4] y) { y = Mul(x, k) }"


def test_times_ortlane_beside_plain_for_each_number_of_callers(ortlane):
    found = ortlane.json("bench", save(SCALE), "--shape", "x=2x4", "--callers", "1,3", *QUICK)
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
    assert "vs plain" in ortlane("bench", save(SCALE), *shapes, *QUICK).stdout
    assert "[3,5]" in ortlane.error("bench", save(SCALE), *shapes[:-1], "x=3x5", *QUICK)


def test_an_open_dimension_needs_a_shape(ortlane):
    assert 'Input "x" is float32 [N,4]' in ortlane.error("bench", save(SCALE), *QUICK)


def test_answers_that_vary_are_not_called_right(ortlane):
    model = save("g (float[64] x) => (float[64] y) { y = RandomUniformLike(x) }")
    found = ortlane.json("bench", model, *QUICK)
    assert {row["answers"] for row in found["timings"]} == {"unchecked"}
    assert "vary" in found["notes"][0]
