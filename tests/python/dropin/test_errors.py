"""Clauses written for ONNX Runtime's errors catch ours."""

import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import ortlane
import pytest
from onnxruntime.capi import _pybind_state as native

from .models import assert_serves, build, rows


def raised_by(action):
    with pytest.raises(Exception) as caught:
        action()
    return caught.value


@pytest.mark.parametrize(
    ("names", "feed"),
    [
        (None, {}),
        (None, {"x": rows(0).astype(np.float64)}),
        (None, {"x": rows(0).T}),
        (None, {"x": rows(0)[0]}),
        (None, {"x": rows(0), "extra": rows(0)}),
        (None, {"x": [[1, 2, 3], [4]]}),
        (None, {"x": "text"}),
        (["absent"], {"x": rows(0)}),
    ],
    ids=["missing", "type", "size", "rank", "unknown", "ragged", "not_a_tensor", "no_output"],
)
def test_a_wrong_call_raises_orts_type_and_fails_alone(names, feed, session, stock):
    with pytest.raises(type(raised_by(lambda: stock.run(names, feed)))):
        session.run(names, feed)
    assert_serves(session, stock)


@pytest.mark.parametrize("node", ["Gather(x, i)", "Reshape(x, i)"])
def test_a_failing_kernel_raises_orts_type_with_orts_words(node):
    model = build(f"fails (float[n, 3] x, int64[k] i) => (float[a, b] y) {{ y = {node} }}")
    feed = {"x": rows(0), "i": np.array([5, 7])}
    theirs = raised_by(lambda: onnxruntime.InferenceSession(model).run(None, feed))
    ours = raised_by(lambda: ortlane.InferenceSession(model).run(None, feed))
    assert isinstance(ours, type(theirs)) and isinstance(ours, ortlane.Error)
    assert str(ours) == str(theirs).strip()


@pytest.mark.parametrize(
    "source",
    ["absent.onnx", b"", b"junk", build("odd (float[1] x) => (float[1] y) { y = Odd(x) }"), 7],
    ids=["no_file", "empty", "junk", "unknown_operator", "number"],
)
def test_a_failed_load_raises_orts_type_with_orts_words(source):
    theirs = raised_by(lambda: onnxruntime.InferenceSession(source))
    ours = raised_by(lambda: ortlane.InferenceSession(source))
    assert isinstance(ours, type(theirs))
    assert str(ours).startswith(str(theirs))


def test_an_error_is_also_ours_and_crosses_processes(session):
    failure = pickle.loads(pickle.dumps(raised_by(lambda: session.run(None, {"x": rows(0).T}))))
    assert isinstance(failure, native.InvalidArgument) and isinstance(failure, ortlane.Error)
    assert failure.code == "invalid_argument"


def test_terminate_fails_calls_until_it_is_cleared(session, stock):
    options, feed = onnxruntime.RunOptions(), {"x": rows(0)}
    options.terminate = True
    theirs = raised_by(lambda: stock.run(None, feed, options))
    with pytest.raises(type(theirs)) as ours:
        session.run(None, feed, options)
    assert str(ours.value) == str(theirs)
    assert session.stats()["requests"] == 0
    options.terminate = False
    np.testing.assert_array_equal(session.run(None, feed, options), stock.run(None, feed))
    assert session.stats()["requests"] == 1


ENDLESS = """
    endless (int64 steps, float[n, 3] x) => (float[n, 3] y) <bool yes = {1}> {
        y = Loop(steps, yes, x) <body = step (int64 i, bool go, float[n, 3] v) => (bool on, w) {
            on = Identity(go)
            w = Neg(v)
        }>
    }"""


def test_terminate_stops_every_run_that_has_begun_with_those_options(providers):
    session = ortlane.InferenceSession(build(ENDLESS), providers=providers)
    options = onnxruntime.RunOptions()
    with ThreadPoolExecutor(2) as callers:
        for _ in range(2):  # The options can be used again.
            options.terminate, before = False, session.stats()["requests"]
            feed = {"steps": np.array(3), "x": rows(0)}
            np.testing.assert_array_equal(session.run(None, feed, options)[0], -rows(0))
            feed["steps"] = np.array(10**12)
            runs = [callers.submit(session.run, None, feed, options) for _ in range(2)]
            while session.stats()["requests"] < before + 3:
                time.sleep(0.01)
            options.terminate = True
            for run in runs:
                with pytest.raises(native.Fail, match="terminate flag"):
                    run.result(timeout=60)
