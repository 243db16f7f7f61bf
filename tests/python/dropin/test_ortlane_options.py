"""Batching, constants and state, given to a session as `ortlane_options` or through the patch."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import ortlane
import pytest
from ortlane.dropin import FallbackWarning

from .models import assert_same, build, rows

SUBTRACT = """subtract (float[n, 3] x, float[n, 3] h) => (float[n, 3] y, float[n, 3] hn)
    { hn = Sub(x, h)  y = Neg(hn) }"""


def test_threads_of_a_patched_program_share_a_batch(path, stock, providers):
    with ortlane.patch_onnxruntime(max_batch=4, max_delay=60):
        session = onnxruntime.InferenceSession(path, providers=providers)
        feeds = [{"x": rows(seed)[:1]} for seed in range(4)]
        with ThreadPoolExecutor(4) as callers:
            results = list(callers.map(lambda feed: session.run(None, feed), feeds))
        assert session.stats()["batches"] == 1
    for result, feed in zip(results, feeds, strict=True):
        assert_same(result, stock.run(None, feed))


MIXING = "mix (float[n, 4] x) => (float[n, 4] y) { y = Softmax<axis = 0>(x) }"


@pytest.mark.filterwarnings("error")
def test_a_model_that_cannot_be_batched_runs_each_call_alone(providers):
    options = {"max_batch": 4}
    session = ortlane.InferenceSession(build(MIXING), providers=providers, ortlane_options=options)
    feed = {"x": np.arange(24, dtype="f").reshape(6, 4) / 9}
    wanted = onnxruntime.InferenceSession(build(MIXING), providers=providers).run(None, feed)
    assert_same(session.run(None, feed), wanted)
    report = session.report()
    assert report.batching.max_batch == 0
    assert any("Each call runs alone" in each and "Softmax" in each for each in report.notices)


def test_a_model_that_must_be_batched_and_cannot_is_left_to_onnxruntime():
    options = {"max_batch": 4, "when_unbatchable": "fail"}
    with pytest.warns(FallbackWarning, match="Softmax"):
        session = ortlane.InferenceSession(build(MIXING), ortlane_options=options)
    assert session.report().batching.max_batch == 0


def test_a_constant_is_no_longer_an_input(providers):
    model, x, h = build(SUBTRACT), rows(1), rows(2)
    options = {"constants": {"h": h}}
    session = ortlane.InferenceSession(model, providers=providers, ortlane_options=options)
    assert [each.name for each in session.get_inputs()] == ["x"]
    wanted = onnxruntime.InferenceSession(model).run(None, {"x": x, "h": h})
    assert_same(session.run(None, {"x": x}), wanted)


def test_a_session_with_state_has_sequences(providers):
    model, h = build(SUBTRACT), np.zeros((1, 3), "f")
    options = {"state": {"h": "hn"}}
    steps = ortlane.InferenceSession(model, providers=providers, ortlane_options=options).sequence()
    for seed in range(3):
        x = rows(seed)[:1]
        y, h = onnxruntime.InferenceSession(model).run(None, {"x": x, "h": h})
        assert_same([steps.run({"x": x})["y"]], [y])


def test_onnxruntime_never_stands_in_without_the_constants(path):
    with pytest.raises(ortlane.Error, match="absent"):
        ortlane.InferenceSession(path, ortlane_options={"constants": {"absent": 1}})
    options, constants = onnxruntime.SessionOptions(), {"constants": {"x": rows(0)}}
    options.use_deterministic_compute = True
    with pytest.raises(ortlane.Error, match="no option constants"):
        ortlane.InferenceSession(path, options, ortlane_options=constants)
    with pytest.raises(ortlane.Error, match="no option constants"):
        ortlane.InferenceSession(path, ortlane_options=constants).get_tuning_results()
