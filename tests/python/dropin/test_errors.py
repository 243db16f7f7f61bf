"""Clauses written for ONNX Runtime's errors catch ours."""

import pickle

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


def test_terminate_during_a_call_fails_that_call(session):
    options = onnxruntime.RunOptions()

    class TerminatesWhenRead:
        def __array__(self, dtype=None, copy=None):
            options.terminate = True
            return rows(0)

    with pytest.raises(native.Fail, match="terminate flag"):
        session.run(None, {"x": TerminatesWhenRead()}, options)
