"""The flags --trace and --log, and the ranges for a profiler."""

import json
from pathlib import Path

import numpy as np
import pytest
from cli_models import identity_model


@pytest.fixture
def run(ortlane):
    np.save("x.npy", np.arange(3, dtype=np.float32))
    return ("run", identity_model(np.float32), "-i", "x.npy", "--device", "cpu")


def test_a_trace_has_the_run(ortlane, run):
    ortlane(*run, "--trace", "trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert [event["args"]["inputs"] for event in events if event["ph"] == "X"] == ["x [3]"]
    assert "folder does not exist" in ortlane.error(*run, "--trace", "no/trace.json", status=2)


def test_a_trace_replaces_only_a_trace(ortlane, run):
    for _ in range(2):
        ortlane(*run, "--trace", "trace.json")
    assert "is not a trace" in ortlane.error(*run, "--trace", "x.npy", status=2)
    assert np.load("x.npy").tolist() == [0, 1, 2]


def test_the_log_goes_to_standard_error_only_when_asked_for(ortlane, run):
    assert ortlane(*run).stderr == ""
    assert ortlane(*run, "--log", "warning").stderr == ""
    done = ortlane(*run, "--log", "info", "--json")
    assert json.loads(done.stdout)
    assert done.stderr.startswith("ortlane info: The model")
    assert "onnxruntime debug: " in ortlane(*run, "--log", "debug").stderr
    assert "debug, info, warning or error" in ortlane.error(*run, "--log", "loud", status=2)


def test_a_profiler_hears_of_ranges(ortlane, run):
    profiler = ortlane.library("nvtx_profiler")
    done = ortlane(*run, env={"NVTX_INJECTION64_PATH": str(profiler)})
    assert "domain ortlane\nbegin run\nend\n" in done.stdout
