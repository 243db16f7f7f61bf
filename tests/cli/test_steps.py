"""`ortlane run --state`, against a loop on plain ONNX Runtime."""

import numpy as np
import pytest
from cli_models import from_text, plain

FLAGS = ("--state", "h=hn", "--device", "cpu")
RECURRENT = """(float[N,4] x, float[4] k, float[N,4] h) => (float[N,4] y, float[N,4] hn)
    { hn = Sub(x, h)  y = Mul(hn, k) }"""
ZEROS = np.zeros((1, 4), "f")


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def by_hand(model, h, steps):
    """Every step's results, stacked."""
    results = []
    for inputs in steps:
        results.append(plain(model, h=h, **inputs))
        h = results[-1]["hn"]
    return {name: np.stack([each[name] for each in results]) for name in results[0]}


@pytest.mark.parametrize("more", [(), ("--max-batch", "4")])
def test_a_series_is_stepped_through_and_other_inputs_repeat(ortlane, more):
    model, x, k = from_text(RECURRENT), floats(6, 1, 4), floats(4)
    np.savez("in.npz", x=x, k=k)
    wanted = by_hand(model, ZEROS, [{"x": step, "k": k} for step in x])
    found = ortlane.results(model, "-i", "in.npz", *FLAGS, *more)
    np.testing.assert_equal(found, {"y": wanted["y"], "hn": wanted["hn"][-1]})
    found = ortlane.results(model, "-i", "in.npz", *FLAGS, *more, "--outputs", "hn")
    np.testing.assert_equal(found, {"hn": wanted["hn"]})


def test_a_run_goes_on_from_the_state_that_another_saved(ortlane):
    model, x, k, h = from_text(RECURRENT), floats(5, 2, 4), floats(5, 4), floats(2, 4)
    np.savez("first.npz", x=x[:3], k=k[:3], h=h)
    np.savez("second.npz", x=x[3:], k=k[3:])
    ortlane("run", model, "-i", "first.npz", "-o", "saved.npz", *FLAGS)
    found = ortlane.results(model, "-i", "second.npz", "-i", "h=saved.npz", *FLAGS)
    wanted = by_hand(model, h, [{"x": a, "k": b} for a, b in zip(x, k, strict=True)])
    np.testing.assert_equal(found, {"y": wanted["y"][3:], "hn": wanted["hn"][-1]})


def test_without_a_series_there_is_one_step(ortlane):
    np.savez("in.npz", x=floats(1, 4), k=floats(4))
    found = ortlane.json("run", from_text(RECURRENT), "-i", "in.npz", *FLAGS)
    assert [output["shape"] for output in found["outputs"]] == [[1, 1, 4], [1, 4]]
    assert "one step" in found["notes"][0]


def test_a_port_of_unknown_rank_gets_a_series_unless_it_is_state_or_a_scalar(ortlane):
    model = from_text(RECURRENT.replace("[N,4]", "[]").replace("[4]", "[]"))
    x, k, h = floats(3, 4), np.array(2, "f"), floats(4)
    np.savez("in.npz", x=x, k=k, h=h)
    wanted = by_hand(model, h, [{"x": step, "k": k} for step in x])
    np.testing.assert_equal(ortlane.results(model, "-i", "in.npz", *FLAGS)["y"], wanted["y"])


def test_results_that_grow_are_saved_step_by_step(ortlane):
    model = from_text("""(float[1] x, string s, float[L] h) => (float[M] y, string t, float[M] hn)
        { hn = Concat<axis=0>(h, x)  y = Neg(hn)  t = Identity(s) }""")
    np.savez("in.npz", x=np.array([[1], [2]], "f"), s=["one", "two"], h=np.zeros(0, "f"))
    found = {
        name: each.tolist() for name, each in ortlane.results(model, "-i", "in.npz", *FLAGS).items()
    }
    assert found == {"y/0": [-1], "y/1": [-1, -2], "t": ["one", "two"], "hn": [1, 2]}


def test_a_chain_has_state_too(ortlane):
    tail = from_text("(float[N,4] y) => (float[N,4] z) { z = Abs(y) }", "tail.onnx")
    model, x, k = from_text(RECURRENT), floats(3, 1, 4), floats(4)
    np.savez("in.npz", x=x, k=k)
    wanted = by_hand(model, ZEROS, [{"x": step, "k": k} for step in x])
    found = ortlane.results(model, tail, "-i", "in.npz", *FLAGS)
    np.testing.assert_equal(found, {"z": abs(wanted["y"]), "hn": wanted["hn"][-1]})


@pytest.mark.parametrize(
    ("x", "k", "message"),
    [
        ((3, 1, 4), (2, 4), '"x" has 3 steps, but "k" has 2'),
        ((0, 1, 4), (4,), "no steps"),
        ((3, 1, 5), (4,), "Step 1 of 3"),
    ],
)
def test_a_wrong_series_is_named(ortlane, x, k, message):
    np.savez("in.npz", x=floats(*x), k=floats(*k))
    assert message in ortlane.error("run", from_text(RECURRENT), "-i", "in.npz", *FLAGS)


def test_state_may_be_a_pattern(ortlane):
    model, x, k = from_text(RECURRENT), floats(3, 1, 4), floats(4)
    np.savez("in.npz", x=x, k=k, h=floats(1, 4))
    words = (model, "-i", "in.npz", "--device", "cpu", "--state")
    np.testing.assert_equal(ortlane.results(*words, "*=*n"), ortlane.results(*words, "h=hn"))
    paths = ortlane.json("check", model, "--device", "cpu", "--state", "*=*n")["paths"]
    assert [path["agrees"] for path in paths if path["name"] == "state"] == [True]
