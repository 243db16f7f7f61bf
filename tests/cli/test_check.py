"""`ortlane check`, as far as a CPU can show it. tests/contract has the faults of a device."""

import numpy as np
import pytest
from cli_models import dense_model, from_text, identity_model, port, save_model
from onnx import helper

CPU = ("--device", "cpu", "--threads", "1")
ROW_MEAN = """(float[N,L] x) => (float[N,1] y, float[N,L] z) <int64[1] one = {1}>
    { y = ReduceMean(x, one) z = Neg(x) }"""


def paths(found) -> dict:
    return {path["name"]: path for path in found["paths"]}


def test_says_which_paths_ran_and_the_error_of_each_output(ortlane):
    found = ortlane.json("check", dense_model(), "--max-batch", "4", *CPU)
    ran = [path for path in found["paths"] if path["ran"]]
    names = ["eager", "concurrent callers", "submit", "slots", "into", "batching"]
    assert [path["name"] for path in ran] == names
    assert found["agrees"]
    assert all(path["calls"] > 0 and path["errors"]["scores"] < 1e-5 for path in ran)
    assert [output["name"] for output in found["outputs"]] == ["scores", "best"]
    assert found["shapes"] == [{"bias": [3], "x": [1, 4]}, {"bias": [3], "x": [3, 4]}]
    assert "the CPU has no graphs" in ortlane("check", dense_model(), *CPU).stdout


def test_a_difference_exits_with_1_and_names_the_path_and_the_output(ortlane):
    words = ("check", from_text(ROW_MEAN), "--pad", "L=8", "--assume-exact-padding", *CPU)
    found = ortlane.json(*words, status=1)
    assert [name for name, path in paths(found).items() if path["agrees"] is False] == ["padding"]
    assert paths(found)["padding"]["errors"] == {"y": pytest.approx(0.5), "z": 0}
    assert "do not agree with plain ONNX Runtime: padding." in ortlane(*words, status=1).stdout


def test_given_inputs_are_varied_and_the_others_generated(ortlane):
    model = from_text(
        "(int64[N] ids, float[N,2] x) => (float[N,2] y) <float[3,2] table = {1, 2, 3, 4, 5, 6},"
        " int64 base = {100}> { at = Sub(ids, base) e = Gather(table, at) y = Add(e, x) }"
    )
    assert "Give other shapes, or real values" in ortlane.error("check", model, *CPU)
    np.save("ids.npy", [100, 102, 101, 101, 100])
    found = ortlane.json("check", model, "-i", "ids=ids.npy", "--max-batch", "8", *CPU)
    assert found["shapes"] == [{"ids": [5], "x": [5, 2]}]
    assert paths(found)["batching"]["detail"] == "calls of 1 to 9 rows"


def test_inputs_that_could_hide_a_stale_answer_get_a_note(ortlane):
    np.save("x.npy", np.ones((2, 3), np.float32))
    assert "stale" in ortlane.json("check", identity_model(), "-i", "x.npy", *CPU)["notes"][0]
    assert ortlane.json("check", identity_model(), "--shape", "x=2x3", *CPU)["notes"] == []
    assert "states no rank" in ortlane.error("check", identity_model(), *CPU)


@pytest.mark.parametrize(
    "graph",
    [
        "(float[64] x) => (float[64] y) { y = RandomUniformLike(x) }",
        "(float[64] x) => (int64[1, n] y) { none = Less(x, x) y = NonZero(none) }",
    ],
    ids=["random", "empty"],
)
def test_a_check_that_compares_nothing_does_not_pass(ortlane, graph):
    model = from_text(graph)
    found = ortlane.json("check", model, *CPU, status=1)
    assert found["agrees"] is False
    assert found["outputs"][0]["error"] is None
    assert {path["agrees"] for path in found["paths"]} == {None}
    assert "no answer could be compared" in ortlane("check", model, *CPU, status=1).stdout


def test_the_conclusion_names_an_output_that_was_not_compared(ortlane):
    model = from_text(
        "(float[64] x) => (float[64] y, float[64] z) { y = RandomUniformLike(x) z = Neg(x) }"
    )
    assert 'leaving out "y".' in ortlane("check", model, *CPU).stdout


def test_preprocessors_constants_and_state_are_followed(ortlane):
    model = from_text(
        "(float[N,3,4,4] x, float k, float[N,3,4,4] s) => (float[N,3,4,4] t)"
        "{ scaled = Mul(x, k) t = Add(s, scaled) }"
    )
    flags = ("--preprocess", "x=image:std=0.5", "--constants", "k=3", "--state", "s=t")
    found = paths(ortlane.json("check", model, *flags, "--max-batch", "4", *CPU))
    assert found["preprocessors"]["errors"]["t"] < 1e-5
    assert found["state"]["detail"] == "3 sequences of 6 steps, apart and in one call"
    assert found["state"]["errors"]["t"] < 1e-5


def test_rewrites_are_a_path_of_their_own(ortlane):
    model = from_text(
        """(float[N,4] x) => (float[N,4] y) <int64[1] last = {-1}, float two = {2},
            float tiny = {1e-5}, float[4] gain = {1, 2, 3, 4}, float[4] bias = {4, 3, 2, 1}> {
        mean = ReduceMean(x, last) centred = Sub(x, mean) squares = Pow(centred, two)
        variance = ReduceMean(squares, last) safe = Add(variance, tiny) deviation = Sqrt(safe)
        unit = Div(centred, deviation) scaled = Mul(unit, gain) y = Add(scaled, bias) }"""
    )
    path = paths(ortlane.json("check", model, "--rewrites", "layer_norm=true", *CPU))["rewrites"]
    assert (path["detail"], path["agrees"]) == ("1 layer_norm", True)


def test_the_cost_of_fp16_is_no_fault_of_a_path(ortlane):
    # float16 keeps little of the difference between two weights that are nearly the same.
    weights = np.random.default_rng(0).standard_normal((64, 64), np.float32)
    nodes = [
        helper.make_node("MatMul", ["x", "first"], ["a"]),
        helper.make_node("MatMul", ["x", "second"], ["b"]),
        helper.make_node("Sub", ["a", "b"], ["y"]),
    ]
    ports = [port("x", shape=[2, 64])], [port("y", shape=[2, 64])]
    model = save_model(nodes, *ports, {"first": weights, "second": weights * np.float32(1.002)})
    found = ortlane.json("check", model, "--precision", "fp16", *CPU)
    [output] = found["outputs"]
    assert found["agrees"]
    assert output["error"] <= output["tolerance"] < output["precision_cost"]
    assert ortlane.json("check", model, *CPU)["outputs"][0]["precision_cost"] is None


def test_names_stay_plain_text(ortlane):
    name = "\x1b[31m<y>"
    words = ("check", identity_model(source="\x1b[2Jx", result=name), "--shape", "\x1b[2Jx=2")
    assert "\x1b" not in ortlane(*words, *CPU).stdout
    assert ortlane.json(*words, *CPU)["outputs"][0]["name"] == name


def test_a_sequence_may_come_before_the_input_that_has_the_rows(ortlane):
    model = from_text(
        "(seq(float[2]) terms, float[N,2] x) => (float[N,2] y) <int64 first = {0}>"
        " { term = SequenceAt(terms, first) y = Add(x, term) }"
    )
    np.savez("terms.npz", **{"terms/0": np.float32([1, 2])})
    options = ("--max-batch", "4", "--batch-axis", "x=0", "--assume-independent-rows")
    found = ortlane.json("check", model, "-i", "terms.npz", *options, *CPU)
    assert found["agrees"]
    assert paths(found)["batching"]["detail"] == "calls of 1 to 5 rows"
