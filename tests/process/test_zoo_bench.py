"""bench/zoo_bench.py, and the turns that its processes take."""

import json
import os
import subprocess
import sys
from pathlib import Path

import onnx
import onnx.parser
import pytest
from programs import RUNTIME

BENCH = Path(__file__).parents[2] / "bench"
DEVICE = "cuda" if os.environ.get("ORTLANE_REQUIRE_GPU") else "cpu"
# It notes each of its steps in a file that all share.
CHILD = """
import sys, turns
def note(step):
    with open(sys.argv[1], "a") as log:
        print(step, sys.argv[2], file=log)
def measure():
    note("timing")
    print("A library's chatter")
    note("timed")
    return {"name": sys.argv[2]}
note("prepared")
turns.measure_in_turn(measure)
"""


@pytest.fixture
def take_turns(monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    monkeypatch.setenv("PYTHONPATH", str(BENCH))
    import turns

    return turns.take_turns


def test_all_prepare_before_any_is_timed_and_then_one_is_timed_at_a_time(take_turns, tmp_path):
    log = tmp_path / "log"
    commands = {name: [sys.executable, "-c", CHILD, log, name] for name in "abc"}
    assert dict(take_turns(commands, 2, 60)) == {name: {"name": name} for name in "abc"}
    steps = log.read_text().splitlines()
    assert sorted(steps[:3]) == [f"prepared {name}" for name in "abc"]
    assert steps[3:] == [f"{step} {name}" for name in "abc" for step in ("timing", "timed")]


def test_a_process_that_ends_or_hangs_fails_alone(take_turns):
    scripts = {
        "ends": "exit 3",
        "ends when ready": "echo ready; exit 4",
        "hangs": "exec sleep 600",
        "works": "echo ready; read turn; echo {}",
    }
    commands = {name: ["sh", "-c", script] for name, script in scripts.items()}
    assert dict(take_turns(commands, 4, 2)) == {
        "ends": {"failure": "It ended with the status 3."},
        "ends when ready": {"failure": "It ended with the status 4."},
        "hangs": {"failure": "It did not answer within 2 s."},
        "works": {},
    }


def zoo_bench(folder, nodes_by_model):
    for name, nodes in nodes_by_model.items():
        text = f"""<ir_version: 9, opset_import: ["": 17]>
            net (float[batch, 64] x) => (float[batch, 64] y) {{ {nodes} }}"""
        onnx.save(onnx.parser.parse_model(text), folder / f"{name}.onnx")
    flags = ["--device", DEVICE, "--seconds", "0.02", "--out", folder / "out.json"]
    command = [sys.executable, BENCH / "zoo_bench.py", folder, *flags, "--only", *nodes_by_model]
    environment = os.environ | {"ORTLANE_RUNTIME": str(RUNTIME)}
    finished = subprocess.run(command, capture_output=True, text=True, timeout=200, env=environment)
    return finished, json.loads((folder / "out.json").read_text())


def test_the_zoo_times_each_chosen_model(tmp_path):
    finished, results = zoo_bench(tmp_path, {"unet": "y = Neg(x)", "dlrm": "y = Abs(x)"})
    assert finished.returncode == 0, finished.stderr
    assert list(results) == ["unet", "dlrm"]
    for result in results.values():
        assert result["error"] == 0
        assert result["timings"]["ortlane"]["median_us"] > 0
        assert ("expert" in result["timings"]) == (DEVICE == "cuda")


def test_an_answer_that_differs_from_plains_fails_the_zoo(tmp_path):
    finished, _ = zoo_bench(tmp_path, {"unet": "y = RandomUniformLike(x)"})
    assert finished.returncode == 1
    assert "WRONG" in finished.stdout
