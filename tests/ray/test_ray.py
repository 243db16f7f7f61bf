"""Ray Data and Ray Serve. Only ray_jobs.py starts Ray, which it does in namespaces of its own."""

import contextlib
import importlib.util
import os
import pickle
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx.parser
import onnxruntime
import ortlane
import pytest
from ortlane.ray import Predictor

HERE = Path(__file__).parent
NO_NAMESPACE = 77
MODEL = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
    g (float[n, 4] x) => (float[n, 4] y, float total) <float[4] scale = {1, 2, 3, 4}> {
        y = Mul(x, scale)
        total = ReduceSum<keepdims = 0>(scale)
    }""").SerializeToString()
X = np.random.default_rng(0).standard_normal((320, 4), dtype=np.float32)


def plain(x):
    session = onnxruntime.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
    return session.run(["y"], {"x": x})[0]


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    if importlib.util.find_spec("ray") is None:
        pytest.skip("needs the extra [ray]")
    folder = tmp_path_factory.mktemp("ray")
    (folder / "model.onnx").write_bytes(MODEL)
    np.save(folder / "x.npy", X)
    paths = [str(HERE.parents[1] / "bench"), os.environ.get("PYTHONPATH", "")]
    done = subprocess.run(
        [sys.executable, HERE / "ray_jobs.py", folder],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths))},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
        check=False,
    )
    if done.returncode == NO_NAMESPACE:
        pytest.skip(done.stdout)
    assert done.returncode == 0, done.stdout
    return SimpleNamespace(**pickle.loads((folder / "came.pickle").read_bytes()), folder=folder)


@pytest.mark.parametrize("job", ["data", "serve"])
def test_every_row_arrives_once_and_right_though_a_worker_is_killed(jobs, job):
    rows = sorted(getattr(jobs, job), key=lambda row: row["row"])
    assert [row["row"] for row in rows] == list(range(len(X)))
    np.testing.assert_array_equal([row["y"] for row in rows], plain(X), strict=True)
    killed = int((jobs.folder / f"killed_in_{job}").read_text())
    assert rows[160]["worker"] != killed, "The row at which it died must come from another."


def test_a_worker_that_ray_has_given_no_gpu_does_not_look_for_one(jobs):
    assert not any(row["chosen"] for row in jobs.data)
    assert Predictor(MODEL).model.report().device_reason, "Outside Ray the device is chosen."


def test_served_requests_share_batches(jobs):
    busiest = max(jobs.serve, key=lambda row: row["batched_rows"])
    assert busiest["batches"] < busiest["batched_rows"]


def test_a_served_error_keeps_its_code(jobs):
    assert isinstance(jobs.refusal, ortlane.Error)
    assert jobs.refusal.code == "invalid_argument"


def test_ray_had_a_network_of_its_own_and_left_no_process_in_it(jobs):
    in_use = set()
    for link in Path("/proc").glob("[0-9]*/ns/net"):
        with contextlib.suppress(OSError):
            in_use.add(os.readlink(link))
    assert os.readlink("/proc/self/ns/net") in in_use
    assert jobs.namespace not in in_use


def lists(rows):
    column = np.empty(len(rows), object)
    column[:] = list(rows)
    return column


def test_inputs_become_outputs_and_other_columns_pass_through():
    predictor = Predictor(MODEL, device="cpu", outputs=["y"])
    for x in (X[:3], lists(X[:3])):
        columns = predictor({"key": np.array([7, 8, 9]), "x": x})
        assert list(columns) == ["key", "y"]
        assert columns["key"].tolist() == [7, 8, 9]
        np.testing.assert_array_equal(columns["y"], plain(X[:3]), strict=True)


@pytest.mark.parametrize(
    ("batch", "words"),
    [
        ({"x": X[:3]}, r"'total' is \[\] for a batch of 3 rows"),
        ({"X": X[:3]}, '"x" is missing'),
        ({"x": lists([X[0], X[1, :2]])}, "column 'x' differ in shape"),
    ],
)
def test_what_makes_no_column_is_explained(batch, words):
    with pytest.raises(ortlane.Error, match=words):
        Predictor(MODEL, device="cpu")(batch)
