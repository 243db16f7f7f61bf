import os
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx.parser
import pytest


@pytest.fixture
def words(ortlane):
    """A model whose only candidate is to rewrite a Transpose, and its flags: see triple_op.cpp."""

    def write(when_rewritten):
        text = f"""<ir_version: 10, opset_import: ["" : 21, "test" : 1]>
            g (float[n] x) => (float[n] y) <int64[2] axes = {{1, 2}}> {{
              column = Unsqueeze(x, axes)  turned = Transpose<perm=[0,2,1]>(column)
              y = test.Triple<when_rewritten="{when_rewritten}">(turned, column) }}"""
        onnx.save(onnx.parser.parse_model(text), "model.onnx")
        library = ortlane.library("triple_op")
        flags = "--device cpu --threads 1 --cache-dir cache"
        return ["model.onnx", "--custom-ops", str(library), *flags.split()]

    return write


def eventually(find):
    deadline = time.monotonic() + 60
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def test_the_winner_is_reported_and_later_commands_use_it(ortlane, words):
    model = words("fast")
    np.save("x.npy", np.arange(4, dtype=np.float32))
    tuning = ortlane.json("tune", *model, "-i", "x.npy")
    assert tuning["settings"] == [{"name": "rewrites", "text": "all=true"}]
    bench = ["bench", *model, "--shape", "x=4", "--seconds", "0.01"]
    assert ortlane.json(*bench)["report"]["tuning"] == tuning
    assert ortlane.json(*bench, "--use-tuning=false")["report"]["tuning"]["inputs"] == ""


def test_a_crash_is_a_line_of_the_table(ortlane, words):
    done = ortlane("tune", *words("crash"), "--shape", "x=4")
    cause = "status 3" if os.name == "nt" else "signal 6"
    assert f"rewrites=all=true: Its process ended with {cause}" in done.stdout
    assert "nothing beat the defaults on x [4]" in done.stdout
    assert done.stderr == ""


@pytest.mark.linux
def test_a_terminal_shows_progress_and_a_killed_command_leaves_no_trial(ortlane, words):
    def state_and_parent(process):
        try:
            return (process / "stat").read_text().rpartition(")")[2].split()[:2]
        except OSError:
            return ["X", "0"]

    def trials():
        processes = Path("/proc").glob("[0-9]*")
        return [each for each in processes if state_and_parent(each)[1] == str(command.pid)]

    screen, terminal = os.openpty()
    line = [ortlane.path, "tune", *words("hang"), "--shape", "x=4", "--budget", "3600"]
    with subprocess.Popen(line, env=ortlane.env, stderr=terminal) as command:
        os.close(terminal)
        try:
            shown = b""
            while shown.count(b"2 of 2: rewrites=all=true") < 3:
                shown += os.read(screen, 1000)
            (trial,) = eventually(trials)
        finally:
            command.kill()
            os.close(screen)
    eventually(lambda: state_and_parent(trial)[0] in "XZ")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--budget 0", "--budget must be a time above 0"),
        ("--shape x=1 --shape x=2", "one set of shapes"),
        ("--shape x=1 -i x.npy", "Give one of them"),
    ],
)
def test_wrong_usage(ortlane, flags, message):
    assert message in ortlane.error("tune", "model.onnx", *flags.split(), status=2)


def test_a_result_that_cannot_be_stored_is_an_error(ortlane, words):
    Path("cache").touch()
    message = ortlane.error("tune", *words("fast"), "--shape", "x=4", "--rewrites", "all=false")
    assert "could not be stored" in message
