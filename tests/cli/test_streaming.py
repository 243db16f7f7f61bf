"""`ortlane run --max-batch` on more rows than a batch. bench/stream_memory.py has the memory."""

import contextlib
import functools
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli_models import dense_model, from_text, plain, port, save_model

BATCHES = ("--device", "cpu", "--threads", "1", "--max-batch", "4")
# Rows on the first and second axes, a type that NumPy lacks, and ports without rows.
MIXED = """(float[N,3] a, int64[N] b, float k)
    => (float[N,3] y, float[3,N] across, bfloat16[N] small, float twice) {
    y = Mul(a, k) across = Transpose(y) small = Cast<to=16>(b) twice = Add(k, k) }"""
RANDOM = np.random.default_rng(0)


def mixed_inputs(rows=23) -> dict[str, np.ndarray]:
    a = RANDOM.standard_normal((rows, 3), np.float32)
    return {"a": a, "b": RANDOM.permutation(rows), "k": np.array(3, np.float32)}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_batches_give_the_file_and_the_summary_of_one_run(ortlane, save):
    inputs = mixed_inputs()
    save("in.npz", **inputs)
    words = ("run", from_text(MIXED), "-i", "in.npz")
    streamed = ortlane.json(*words, *BATCHES, "-o", "streamed.npz")
    whole = ortlane.json(*words, "--device", "cpu", "-o", "whole.npz")
    assert streamed["notes"] == []
    assert Path("streamed.npz").read_bytes() == Path("whole.npz").read_bytes()
    with np.load("streamed.npz") as saved:
        np.testing.assert_equal(saved["across"], (inputs["a"] * 3).T)
        np.testing.assert_equal(saved["small"], inputs["b"])
    for ours, theirs in zip(streamed["outputs"], whole["outputs"], strict=True):
        assert ours == theirs | {"mean": pytest.approx(theirs["mean"])}
    assert ortlane(*words, *BATCHES).stdout == ortlane(*words, "--device", "cpu").stdout
    values = ortlane.json(*words, *BATCHES)["outputs"][1]["values"]
    assert values == (inputs["a"] * 3).T.ravel().tolist()


def test_each_batch_is_converted_and_a_refusal_names_its_rows(ortlane):
    x = RANDOM.standard_normal((10, 4)).astype(">f8")
    np.save("x.npy", x)
    Path("bias.json").write_text("[1.5, 2, 3]")
    words = (dense_model(), "-i", "x=x.npy", "-i", "bias=bias.json", *BATCHES)
    wanted = plain("model.onnx", x=x.astype(np.float32), bias=np.float32([1.5, 2, 3]))
    np.testing.assert_allclose(ortlane.results(*words)["scores"], wanted["scores"], atol=1e-5)
    assert sum("float64" in note for note in ortlane.json("run", *words)["notes"]) == 1
    x[9, 1] = 1e300
    np.save("x.npy", x)
    assert "rows 8 to 9" in ortlane.error("run", *words)


def test_inputs_that_cannot_be_read_in_parts_are_held_with_a_note(ortlane):
    model = from_text(
        "(float[2,batch] s, float[batch,2] x) => (float[batch,2] y)"
        "{ t = Transpose(s) y = Sub(t, x) }"
    )
    s, x = RANDOM.standard_normal((2, 2, 9), np.float32)
    np.savez("in.npz", s=s, x=x.T)
    notes = ortlane.json("run", model, "-i", "in.npz", *BATCHES, "-o", "out.npz")["notes"]
    assert ["axis 1" in notes[0], "C order" in notes[1]] == [True, True]
    np.testing.assert_equal(np.load("out.npz")["y"], (s - x).T)


def test_strings_get_the_width_of_the_longest_in_any_batch(ortlane):
    node = onnx.helper.make_node("Identity", ["x"], ["y"])
    model = save_model([node], [port("x", str, ["N"])], [port("y", str, ["N"])])
    words = np.array(["é" * length for length in range(11)])
    np.save("x.npy", words)
    np.testing.assert_equal(ortlane.results(model, "-i", "x.npy", *BATCHES)["y"], words)


def test_an_output_over_all_rows_is_not_taken_from_one_batch(ortlane):
    model = from_text(
        "(float[N] x) => (float[N] y, float total) { y = Neg(x) total = ReduceSum<keepdims=0>(x) }"
    )
    np.save("x.npy", np.arange(10, dtype=np.float32))
    found = ortlane.json("run", model, "-i", "x.npy", *BATCHES, "--assume-independent-rows")
    assert found["outputs"][1]["values"] == [45]
    assert "at once" in found["notes"][0]


def test_damage_near_the_end_of_an_input_leaves_the_old_output(ortlane):
    inputs = mixed_inputs()
    np.savez("in.npz", **inputs)
    last = inputs["a"][-1].tobytes()
    Path("in.npz").write_bytes(Path("in.npz").read_bytes().replace(last, bytes(len(last))))
    Path("out.npz").write_text("old")
    error = ortlane.error("run", from_text(MIXED), "-i", "in.npz", *BATCHES, "-o", "out.npz")
    assert 'Entry "a.npy"' in error
    assert "checksum" in error
    assert Path("out.npz").read_text() == "old"
    assert sorted(os.listdir()) == ["in.npz", "model.onnx", "out.npz"]


@pytest.mark.linux
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_an_interrupted_run_shows_its_progress_and_leaves_no_output(ortlane, name):
    number = signal.Signals[name]
    model = from_text(
        "(uint8[N,1024] x) => (uint8[N] y) <int64 first = {0}> { y = Gather<axis=1>(x, first) }"
    )
    # A file of holes, past the limit for one that is read whole. No run gets through it in time.
    np.lib.format.open_memmap("x.npy", "w+", np.uint8, (65 << 20, 1024))
    terminal, its_end = os.openpty()
    words = [ortlane.path, "run", model, "-i", "x.npy", *BATCHES, "-o", "out.npz"]
    # A shell's background job starts with SIGINT ignored, and the command would keep it so.
    heeding = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(words, env=ortlane.env, stderr=its_end, preexec_fn=heeding) as run:
        os.close(its_end)
        try:
            shown = b""
            while shown.count(b"of 68157440 rows") < 2:
                shown += os.read(terminal, 4096)
            run.send_signal(number)
            with contextlib.suppress(OSError):  # How a terminal tells of its end.
                while os.read(terminal, 4096):
                    pass
            assert run.wait(60) == -number
        finally:
            run.kill()
            os.close(terminal)
    os.remove("x.npy")
    left = [file for file in os.listdir() if name != "SIGKILL" or ".tmp" not in file]
    assert left == ["model.onnx"]


@pytest.mark.linux
def test_one_interrupt_ends_a_batch_that_never_would(ortlane):
    # The load tries the model on small numbers, for which the loop ends.
    model = from_text("""(float[N,3] x) => (float[N,3] y) <bool go = {1}, float large = {100}> {
        y = Loop("", go, x) <body = b (int64 i, bool on, float[] v) => (bool more, float[] w) {
            top = ReduceMax<keepdims=0>(x)  more = Greater(top, large)  w = Neg(v) }> }""")
    np.save("x.npy", np.full((100, 3), 1000, np.float32))
    terminal, its_end = os.openpty()
    rows = ["--assume-independent-rows", "true", "--batch-axis", "x=0", "--batch-axis", "y=0"]
    words = [ortlane.path, "run", model, "-i", "x.npy", *BATCHES, *rows, "-o", "out.npz"]
    heeding = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(words, env=ortlane.env, stderr=its_end, preexec_fn=heeding) as run:
        os.close(its_end)
        try:
            shown = b""
            while b"of 100 rows" not in shown:
                shown += os.read(terminal, 4096)
            run.send_signal(signal.SIGINT)
            assert run.wait(60) == -signal.SIGINT
        finally:
            run.kill()
            os.close(terminal)
    assert sorted(os.listdir()) == ["model.onnx", "x.npy"]


def test_an_overridden_weight_with_rows_stays_with_them(ortlane):
    model = from_text("""(float[N,3] x, float[N,3] b) => (float[N,3] y)
        <float[1,3] b = {0, 0, 0}> { y = Add(x, b) }""")
    x, b = RANDOM.standard_normal((2, 10, 3), np.float32)
    np.savez("in.npz", x=x, b=b)
    results = ortlane.results(model, "-i", "in.npz", *BATCHES, "--batch-axis", "b=0")
    np.testing.assert_equal(results["y"], x + b)
