"""The progress bar, and `bench --load`. No test here asserts a speed."""

import os

import numpy as np
import onnx
import pytest


@pytest.fixture
def model(ortlane):
    text = '<ir_version: 9, opset_import: ["": 18]> g (float[N] x) => (float[1000] y) {y=Add(x,w)}'
    made = onnx.parser.parse_model(text)
    made.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(1000, dtype="f"), "w"))
    onnx.save(made, "model.onnx", save_as_external_data=True, location="weights")
    np.save("x.npy", np.ones(1, "f"))
    return "model.onnx"


@pytest.mark.linux
def test_a_bar_shows_on_a_terminal_only(ortlane, model):
    assert ortlane("run", model, "-i", "x.npy").stderr == ""
    screen, terminal = os.openpty()
    ortlane("run", model, "-i", "x.npy", stderr=terminal)
    shown = os.read(screen, 4096).decode()
    assert f"reading [{'#' * 30}] 3.9 KiB of 3.9 KiB" in shown
    assert shown.endswith("\r\x1b[K")


def test_loads_are_timed_in_fresh_processes_and_give_one_result(ortlane, model):
    flags = ("--load", "--repeats", "1", "--device", "cpu", "--map-weights", "true")
    found = ortlane.json("bench", model, "--shape", "x=1", *flags)
    assert found["bytes"] == os.path.getsize(model) + 4000
    assert {(row["name"], row["route"], row["same_result"]) for row in found["loads"]} == {
        ("plain, cold", "", True),
        ("plain, warm", "", True),
        ("ortlane, first load", "mapping", True),
        ("ortlane, warm", "mapping", True),
        ("ortlane, cold", "mapping", True),
    }
    assert all(0 < row["load_seconds"] < row["first_result_seconds"] for row in found["loads"])
    assert "Give its shape" in ortlane.error("bench", model, *flags)
