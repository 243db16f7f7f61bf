"""`-o` writes what NumPy reads, and never loses a file that was there."""

import os
import signal
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli_models import identity_model, port, save_model
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper

X = np.arange(100_000, dtype=np.float32)


@pytest.fixture
def run(ortlane) -> tuple[str, ...]:
    np.savez("x.npz", x=X)
    return ("run", identity_model(), "-i", "x.npz")


@pytest.mark.parametrize("name", ["/head/Softmax_output_0", "logits:0", "sortie é 出力", "../a"])
def test_an_output_keeps_its_name(ortlane, name):
    np.save("x.npy", X)
    got = ortlane.results(identity_model(result=name), "-i", "x.npy")
    assert list(got) == [name]
    assert_array_equal(got[name], X)
    with zipfile.ZipFile("results.npz") as archive:
        assert archive.testzip() is None


def test_a_saved_result_can_be_the_next_input(ortlane, run):
    ortlane(*run, "-o", "FIRST.NPZ")
    assert_array_equal(ortlane.echo("FIRST.NPZ", np.float32), X)


def test_strings_that_are_not_text_are_saved_as_bytes(ortlane):
    array = np.array([b"\xff\0a", b""])
    np.save("x.npy", array)
    assert_array_equal(ortlane.echo("x.npy", str), array, strict=True)


def test_a_part_never_replaces_another_output(ortlane):
    nodes = [
        helper.make_node("SequenceConstruct", ["x"], ["y"]),
        helper.make_node("Neg", ["x"], ["y/0"]),
    ]
    items = helper.make_tensor_sequence_value_info("y", TensorProto.FLOAT, None)
    model = save_model(nodes, [port("x")], [items, port("y/0")])
    np.save("x.npy", X)
    assert 'both be saved as "y/0"' in ortlane.error("run", model, "-i", "x.npy", "-o", "y.npz")


@pytest.mark.parametrize("target", ["x.npz", "./x.npz", "link.npz", "model.onnx"])
def test_an_input_or_the_model_is_never_overwritten(ortlane, run, target):
    (os.link if os.name == "nt" else os.symlink)("x.npz", "link.npz")
    before = Path(target).read_bytes()
    assert "would overwrite" in ortlane.error(*run, "-o", target, status=2)
    assert Path(target).read_bytes() == before


@pytest.mark.parametrize(
    ("command", "flag", "data"), [("run", "-o", "data.npz"), ("bench", "--plot", "data.svg")]
)
@pytest.mark.parametrize("used", ["w", "x"])
def test_external_data_is_never_overwritten(ortlane, command, flag, data, used):
    ports = [port("x", shape=[X.size])], [port("y", shape=[X.size])]
    model = onnx.load(save_model([helper.make_node("Add", ["x", used], ["y"])], *ports, {"w": X}))
    Path("weights").mkdir()
    onnx.save(model, "weights/model.onnx", save_as_external_data=True, location=data)
    os.link(f"weights/{data}", f"other {data}")
    Path("alone.onnx").write_bytes(Path("weights/model.onnx").read_bytes())
    for words in (
        ("weights/model.onnx", flag, f"weights/{data}"),
        ("alone.onnx", "--base-dir", "weights", flag, f"other {data}"),
    ):
        assert "overwrite the model's external data" in ortlane.error(command, *words, status=2)
    assert Path("weights", data).read_bytes() == X.tobytes()


def test_the_results_do_not_replace_the_trace(ortlane, run):
    assert "the trace" in ortlane.error(*run, "--trace", "./y.npz", "-o", "y.npz", status=2)


@pytest.mark.parametrize(
    ("target", "cause"),
    [("gone/y.npz", "folder does not exist"), ("folder.npz", "not a regular file")],
)
def test_an_unwritable_file_is_refused_before_the_model_loads(ortlane, target, cause):
    Path("folder.npz").mkdir()
    assert cause in ortlane.error("run", "gone.onnx", "-o", target)


@pytest.mark.linux
def test_a_replaced_file_keeps_its_link_and_permissions(ortlane, run):
    Path("real.npz").touch(mode=0o600)
    Path("link.npz").symlink_to("real.npz")
    ortlane(*run, "-o", "link.npz")
    assert Path("link.npz").is_symlink()
    assert Path("real.npz").stat().st_mode & 0o777 == 0o600
    assert_array_equal(np.load("real.npz")["y"], X)


def limit_file_size(action):
    """A write past the limit kills the process or, where the signal is ignored, fails."""
    import resource

    def limit():
        signal.signal(signal.SIGXFSZ, action)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (X.nbytes // 2, X.nbytes // 2))

    return limit


@pytest.mark.linux
def test_a_failed_write_leaves_the_folder_as_it_was(ortlane, run):
    Path("y.npz").write_text("earlier")
    before = sorted(os.listdir())
    message = ortlane.error(*run, "-o", "y.npz", preexec_fn=limit_file_size(signal.SIG_IGN))
    assert 'Cannot write "y.npz"' in message
    assert Path("y.npz").read_text() == "earlier"
    assert sorted(os.listdir()) == before


@pytest.mark.linux
def test_a_kill_during_a_write_leaves_the_earlier_file(ortlane, run):
    Path("y.npz").write_text("earlier")
    ortlane(*run, "-o", "y.npz", preexec_fn=limit_file_size(signal.SIG_DFL), status=-signal.SIGXFSZ)
    assert Path("y.npz").read_text() == "earlier"
