import inspect
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import ortlane
import pytest
from python_support import AFFINE, assert_affine, build, fails, on_cpu, rows, run_script


def save_with_external_weights(folder: Path, value: float, name: str = "weights") -> Path:
    model = onnx.load_from_string(build("(float[512] x) => (float[512] y) { y = Add(x, w) }"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(512, value, "f"), "w"))
    folder.mkdir()
    onnx.save(model, folder / f"{name}.onnx", save_as_external_data=True, location=f"{name}.bin")
    return folder / f"{name}.onnx"


def test_a_model_loads_from_a_path_or_bytes(tmp_path: Path, random: np.random.Generator) -> None:
    path = tmp_path / "affine.onnx"
    content = build(AFFINE)
    path.write_bytes(content)
    for source in (path, str(path), content, bytearray(content), memoryview(content)):
        x = rows(random)
        assert_affine(ortlane.Model(source, device="cpu").run({"x": x}), x)


def test_paths_may_hold_any_characters(tmp_path: Path) -> None:
    path = save_with_external_weights(tmp_path / "模型 フォルダ 🙂", 2, "가중치 🙂")
    x = np.arange(512, dtype="f")
    for model in (ortlane.Model(path), ortlane.Model(path.read_bytes(), base_dir=path.parent)):
        np.testing.assert_array_equal(model.run({"x": x})["y"], x + 2)


def test_bytes_never_take_weights_from_the_working_folder(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    path = save_with_external_weights(tmp_path / "right", 2)
    monkeypatch.chdir(save_with_external_weights(tmp_path / "wrong", 9).parent)
    with fails("invalid_model", "base_dir"):
        on_cpu(path.read_bytes())
    x = np.arange(512, dtype="f")
    model = on_cpu(path.read_bytes(), base_dir=path.parent)
    np.testing.assert_array_equal(model.run({"x": x})["y"], x + 2)


def test_a_missing_or_broken_model_is_an_error(tmp_path: Path) -> None:
    with fails("invalid_model", "absent.onnx"):
        ortlane.Model(tmp_path / "absent.onnx")
    with fails("invalid_model"):
        ortlane.Model(build(AFFINE)[:40])


def test_a_path_is_not_cut_at_a_zero_byte(tmp_path: Path) -> None:
    (tmp_path / "affine.onnx").write_bytes(build(AFFINE))
    with fails("invalid_argument", "zero byte"):
        ortlane.Model(f"{tmp_path}/affine.onnx\0.old")


def test_ports_and_metadata_are_those_of_onnxruntime() -> None:
    proto = onnx.load_from_string(
        build("""(float[n, ?, 4] x, float[4] bias) => (float[n, ?, 4] y)
                 <float[4] bias = {1, 2, 3, 4}> { y = Add(x, bias) }""")
    )
    proto.producer_name, proto.model_version = "tests", 3
    onnx.helper.set_model_props(proto, {"labels": "猫,犬"})
    model = on_cpu(proto.SerializeToString())
    session = onnxruntime.InferenceSession(
        proto.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    for ours, theirs in (
        (model.inputs, session.get_inputs()),
        (model.outputs, session.get_outputs()),
        (model.overridable_initializers, session.get_overridable_initializers()),
    ):
        assert [(port.name, port.type, port.shape) for port in ours] == [
            (port.name, port.type, tuple(port.shape)) for port in theirs
        ]
    assert (model.inputs[0].dtype, model.inputs[0].kind) == (np.dtype("f"), "tensor")
    assert (model.metadata.producer, model.metadata.version) == ("tests", 3)
    assert model.metadata.custom == {"labels": "猫,犬"}
    assert model.device == "cpu"
    x = np.ones((1, 1, 4), "f")
    assert model.run({"x": x})["y"].ravel().tolist() == [2, 3, 4, 5]
    assert model.run({"x": x, "bias": [4, 3, 2, 1]})["y"].ravel().tolist() == [5, 4, 3, 2]


def test_every_option_of_the_library_is_a_keyword() -> None:
    keywords = list(inspect.signature(ortlane.Model).parameters)[1:]
    keywords.remove("progress")  # A function, and so not among the options that text can set.
    assert keywords == [name for name in ortlane._core.option_names() if name != "wires"]


def test_options_reach_the_library() -> None:
    model = on_cpu(build(AFFINE), lanes=3, memory_limit="2GiB", dimensions={"n": 5})
    assert (model.report().lanes, model.report().memory_limit) == (3, 2 << 30)
    assert model.inputs[0].shape == (5, 4)
    assert on_cpu(build(AFFINE), memory_limit=1 << 30).report().memory_limit == 1 << 30


@pytest.mark.parametrize(
    "options",
    [
        {"device": "tpu"},
        {"graphs": "sometimes"},
        {"lanes": -1},
        {"threads": 1.5},
        {"memory_limit": "plenty"},
        {"max_queue": 0},
        {"when_full": "overflow"},
        {"dimensions": {"n": "five"}},
        {"max_batch": {"n": 1}},
        {"max_delay": -0.001},
        {"buckets": [0]},
        {"batch_axis": {"x": "first"}},
        {"pad": {"n": []}},
        {"preprocess": {"x": ortlane.Image(mean=[])}},
        {"constants": {"x": [[1], [2, 3]]}},
        {"constants": {"x": None}},
    ],
    ids=str,
)
def test_a_wrong_option_is_named(options: dict[str, Any]) -> None:
    with fails("invalid_argument", next(iter(options))):
        ortlane.Model(build(AFFINE), **options)


def test_errors_survive_pickling() -> None:
    model = on_cpu(build("(float[n] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }"))
    with pytest.raises(ortlane.Error) as caught:
        model.run({"x": [1], "i": [5]})
    error, copy = caught.value, pickle.loads(pickle.dumps(caught.value))
    assert error.ort_status != 0
    assert type(copy) is ortlane.Error
    assert (copy.code, copy.ort_status, str(copy)) == (error.code, error.ort_status, str(error))


def test_cuda_never_falls_back_to_the_cpu() -> None:
    script = """
        from python_support import *
        with fails("unavailable"):
            ortlane.Model(build(AFFINE), device="cuda")
        report = ortlane.Model(build(AFFINE)).report()
        print(report.device, bool(report.device_reason))
    """
    assert run_script(script, CUDA_VISIBLE_DEVICES="") == "cpu True"


def test_the_first_load_without_a_runtime_says_what_to_type() -> None:
    script = f"""
        import sys, sysconfig, tempfile, ortlane
        with tempfile.TemporaryDirectory() as empty:
            sys.path[:] = [empty]
            sysconfig.get_path = lambda name: empty
            try:
                ortlane.Model({build(AFFINE)!r})
            except ortlane.Error as error:
                print(error.code, error)
    """
    message = run_script(script, ORTLANE_RUNTIME="", LD_LIBRARY_PATH="")
    assert message.startswith("unavailable")
    assert "pip install onnxruntime" in message
