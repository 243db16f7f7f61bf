"""The limits of docs/limits.md, in a process that has far less memory than its files claim."""

import os
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli_models import from_text, identity_model, port, save_model
from numpy.testing import assert_array_equal
from test_bad_files import HUGE, archive, npy, pb

CAP_BYTES = 256 << 20


@pytest.fixture
def capped(ortlane):
    def cap():
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))

    def run(*words, status=1):
        # Each thread's stack counts towards the cap.
        flags = ("--device", "cpu", "--threads", 1)
        # On Windows the process has no cap, so only the messages are tested.
        before = None if os.name == "nt" else cap
        return ortlane("run", *words, *flags, status=status, preexec_fn=before).stderr

    return run


def sparse(path, start, size):
    with open(path, "wb") as file:
        file.write(start)
        file.truncate(size)
    return path


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("x.npy", HUGE, "cut short"),
        ("x.npy", b"\x93NUMPY\2\0\xff\xff\xff\xff", "limit is 64.0 KiB"),
        ("x.npz", archive({"x.npy": HUGE}, file_size=len(HUGE) + 2**35), "claims 32.0 GiB"),
        ("x.pb", pb(dims=[2**40]), "but it has 0"),
        ("x.json", b"[" * 10_000_000, "at most 64 dimensions"),
    ],
    ids=["npy", "header", "npz", "pb", "json"],
)
def test_a_claim_is_refused_before_memory_is_taken_for_it(capped, file, content, cause):
    Path(file).write_bytes(content)
    assert cause in capped(identity_model(), "-i", file)


@pytest.mark.linux
def test_a_large_file_of_another_kind_is_refused_by_its_start(capped):
    assert "not a .npy" in capped(identity_model(), "-i", sparse("x.mp4", b"film", 2**34))
    assert "GGUF" in capped(sparse("model.onnx", b"GGUF", 2**37))


@pytest.mark.linux
def test_an_archive_that_really_is_huge_is_refused_whole_and_runs_in_batches(capped):
    rows, row = 80, bytes(CAP_BYTES // 64)
    with (
        zipfile.ZipFile("x.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file,
        file.open("x.npy", "w") as entry,
    ):
        entry.write(npy(shape=str((rows, len(row) // 4)), data=b""))
        for _ in range(rows):
            entry.write(row)
    model = from_text("(float[n, m] x) => (float[n, 1] y) <int64[1] a = {1}> {y = ReduceMax(x, a)}")
    assert "no room for a float32 [80,1048576] tensor of 320.0 MiB" in capped(model, "-i", "x.npz")
    capped(model, "-i", "x.npz", "--max-batch", 2, "-o", "y.npz", status=0)
    assert_array_equal(np.load("y.npz")["y"], np.zeros((rows, 1)))


def test_an_archive_of_many_entries_holds_no_buffer_for_each(capped):
    Path("x.npz").write_bytes(archive({f"{index}.npy": npy() for index in range(10_000)}))
    model = from_text("(float[n] x) => (float[n] y) { y = Neg(x) }")
    assert '"0", which is no input' in capped(model, "-i", "x.npz", "--max-batch", 2)


def chain_of_functions(length, calls, last="Neg"):
    """Each calls the next `calls` times."""
    text = "(float[n] x) => (float[n] y) { y = local.F0(x) }"
    for index in range(length):
        callee = f"local.F{index + 1}" if index + 1 < length else last
        body = " ".join(f"v{call + 1} = {callee}(v{call})" for call in range(calls))
        text += f'<domain: "local", opset_import: ["": 18, "local": 1]> F{index}'
        text += f" (v0) => (v{calls}) {{ {body} }}"
    model = onnx.load(from_text(text))
    model.opset_import.append(onnx.helper.make_opsetid("local", 1))
    onnx.save(model, "model.onnx")
    return "model.onnx"


@pytest.mark.parametrize(
    ("chain", "cause"),
    [
        ((40, 2), "limit of 10000000 nodes"),
        ((2, 2, "local.F0"), "call themselves"),
        ((257, 1), "more than 256 deep"),
    ],
)
def test_functions_that_would_expand_without_end_are_refused(capped, chain, cause):
    assert cause in capped(chain_of_functions(*chain))


def test_functions_nested_as_exporters_nest_them_run(ortlane):
    Path("x.json").write_text("[1, 2]")
    assert_array_equal(ortlane.results(chain_of_functions(5, 3), "-i", "x.json")["y"], [-1, -2])


def test_a_weight_that_claims_more_than_its_file_has_is_refused(capped):
    node = onnx.helper.make_node("Neg", ["w"], ["y"])
    model = onnx.load(save_model([node], [], [port("y")], {"w": np.ones(1, np.float32)}))
    model.graph.initializer[0].dims[0] = 2**40
    onnx.save(model, "model.onnx")
    assert f"needs {2**42}" in capped("model.onnx")


@pytest.mark.parametrize(
    ("flag", "limit"), [("--threads", 4096), ("--lanes", 64), ("--max-batch", 2**20)]
)
def test_an_option_past_its_limit_is_refused(ortlane, flag, limit):
    assert f"to {limit}" in ortlane.error("run", identity_model(), flag, limit + 1, status=2)
