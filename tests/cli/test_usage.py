"""Flags, exit status and errors, which all commands share."""

import re
from pathlib import Path

import pytest
from cli_models import dense_model, identity_model


def test_version_is_printed_as_text_and_as_json(ortlane):
    version = ortlane.json("--version")["version"]
    assert re.fullmatch(r"\d+\.\d+\.\d+", version)
    assert ortlane("--version").stdout == f"ortlane {version}\n"


@pytest.mark.parametrize("command", ["run", "bench", "check", "inspect"])
def test_library_options_are_flags(ortlane, command):
    text = ortlane(command, "--help").stdout
    for flag in ("--device", "--memory-limit", "--session-config", "--json"):
        assert flag in text


def test_a_flag_reaches_the_library(ortlane):
    Path("x.json").write_text('{"x": [[1, 2, 3, 4]], "bias": [0, 0, 0]}')
    words = ("run", dense_model(), "-i", "x.json", "--device", "cpu", "--dimensions")
    assert ortlane.json(*words, "batch=1")["device"] == "cpu"
    assert "must be float32 [2,4]" in ortlane.error(*words, "batch=2")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Name a command"),
        ("walk", "walk"),
        ("run", "MODEL"),
        ("check m.onnx extra", "extra"),
        ("run m.onnx --fast", "--fast"),
        ("run m.onnx --device gpu0", "gpu0"),
        ("run m.onnx --lanes many", "--lanes"),
        ("run m.onnx --max-queue 0", "1 or more"),
        ("run m.onnx --memory-limit 2parsecs", "1.5GiB"),
        ("run m.onnx --session-config key", "KEY=VALUE"),
        ("run m.onnx -o out.npy", ".npz"),
        ("run m.onnx -o a.npz -o b.npz", "twice"),
        ("bench m.onnx --graphs sometimes", '"warmed"'),
        ("bench m.onnx --shape 1x3", "x=1x3x224x224"),
        ("bench m.onnx --shape x=1x", "--shape"),
        ("bench m.onnx --shape x=-1x3", "--shape"),
        ("bench m.onnx --callers 1,0", "--callers"),
        ("bench m.onnx --seconds 0", "--seconds"),
        ("bench m.onnx --seconds nan", "--seconds"),
        ("bench m.onnx --max-integer 1.5", "--max-integer"),
        ("bench m.onnx --batch 4,0", "--batch"),
        ("bench m.onnx --state x=y", "--state"),
        ("bench m.onnx --load --constants x=1", "--constants"),
        ("bench m.onnx --load --batch 2", "--shape"),
        ("run m.onnx --max-delay soon", "2ms"),
        ("run m.onnx --map-weights=maybe", '"true"'),
        ("run m.onnx m.onnx --constants k=1", "no model"),
        ("run m.onnx m.onnx --wires 1.x=0.absent", "absent"),
        ("check m.onnx --shape 1x3", "x=1x3x224x224"),
        ("inspect m.onnx --builder-level 1", "tensorrt"),
        ("doctor now", "now"),
    ],
)
def test_wrong_usage_exits_with_2(ortlane, line, message):
    Path(identity_model()).rename("m.onnx")
    assert message in ortlane.error(*line.split(), status=2)
    error = ortlane.json(*line.split(), status=2)["error"]
    assert error["code"] == "invalid_argument"
    assert message in error["message"]


def test_a_failure_exits_with_1_and_has_its_code_in_json(ortlane):
    Path("bad.onnx").write_text("not a model")
    assert ortlane.json("run", "bad.onnx", status=1)["error"]["code"] == "invalid_model"
    assert "gone.onnx" in ortlane.error("run", "gone.onnx")


def test_json_may_come_before_the_command(ortlane):
    Path("x.json").write_text("1")
    done = ortlane("--json", "run", identity_model(), "-i", "x.json")
    assert done.stdout.startswith('{"version":1,"device"')


@pytest.mark.linux
def test_a_result_that_cannot_be_printed_is_a_failure(ortlane):
    Path("x.json").write_text("1")
    with open("/dev/full", "w") as full:
        assert "standard output" in ortlane.refusal("x.json", stdout=full)
