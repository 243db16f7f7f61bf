"""What is particular to Windows. Only the search for Linux's paths is tested on other systems."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

on_windows = pytest.mark.skipif(os.name != "nt", reason="needs Windows")
# No code page has all of these.
NAME = "模型 é ж 🙂"


def command(*words, status=0) -> dict:
    line = [os.environ["ORTLANE_CLI"], *map(str, words), "--json"]
    done = subprocess.run(line, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def chain(layers: int, width: int) -> onnx.ModelProto:
    """Of products with square matrices, which all differ."""
    nodes = " ".join(f"v{layer + 1} = MatMul(v{layer}, w{layer})" for layer in range(layers))
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 21]>
        g (float[1, {width}] v0) => (float[1, {width}] v{layers}) {{ {nodes} }}""")
    for layer in range(layers):
        weight = np.full((width, width), (1 + layer / 1000) / width, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, f"w{layer}"))
    return model


def with_weights_at(location: str, file: Path) -> Path:
    model = chain(1, 32)
    (weight,) = model.graph.initializer
    onnx.external_data_helper.set_external_data(weight, location)
    weight.ClearField("raw_data")
    file.write_bytes(model.SerializeToString())
    return file


@pytest.mark.linux
def test_a_path_of_linux_is_found_outside_the_platform_folder(tmp_path):
    search = runpy.run_path(Path(__file__).parents[2] / ".ci/check_windows.py")["search"]
    for folder in ("core", "platform"):
        (tmp_path / "src" / folder).mkdir(parents=True)
        (tmp_path / "src" / folder / "a.cpp").write_text('open("/proc/self/maps");')
    assert search(tmp_path) == ['src/core/a.cpp:1: "/proc is a path that only Linux has']


@on_windows
def test_any_name_serves_the_command_and_python(tmp_path):
    import ortlane

    folder = tmp_path / NAME
    (folder / "data").mkdir(parents=True)
    np.full((32, 32), 1 / 32, np.float32).tofile(folder / "data" / NAME)
    model = with_weights_at(f"data\\{NAME}", folder / f"{NAME}.onnx")
    x = np.arange(32, dtype=np.float32)[None]
    np.save(folder / "x.npy", x)
    command("run", model, "-i", folder / "x.npy", "-o", folder / "y.npz", "--cache-dir", folder)
    with np.load(folder / "y.npz") as saved, ortlane.Model(model, cache_dir=folder) as loaded:
        np.testing.assert_array_equal(saved["v1"], np.full((1, 32), 15.5))
        np.testing.assert_array_equal(loaded.run({"v0": x})["v1"], saved["v1"])
    assert NAME in command("run", folder / "gone.onnx", status=1)["error"]["message"]


@on_windows
@pytest.mark.parametrize("form", ["..\\w", "a\\..\\..\\w", "{path}", "{drive}..\\w", "{rest}"])
def test_external_data_cannot_leave_the_models_folder(tmp_path, form):
    outside = tmp_path / "w"
    outside.write_bytes(bytes(32 * 32 * 4))
    (tmp_path / "model/a").mkdir(parents=True)
    location = form.format(path=outside, drive=outside.drive, rest=str(outside)[2:])
    model = with_weights_at(location, tmp_path / "model/m.onnx")
    error = command("check", model, status=1)["error"]
    assert error["code"] == "invalid_model"
    assert "folder" in error["message"]


@on_windows
def test_the_doctor_gives_the_advice_for_windows():
    line = [sys.executable, "-m", "ortlane", "doctor"]
    advice = subprocess.run(line, capture_output=True, encoding="utf-8", check=False).stdout
    assert "Models run on the CPU" in advice
    assert "nvcuda.dll" in advice
    assert "pip install onnxruntime-directml" in advice
    assert ".so" not in advice


@on_windows
def test_a_gigabyte_of_embedded_weights_is_read_without_a_second_copy(tmp_path):
    file = tmp_path / "large.onnx"
    file.write_bytes(chain(64, 2048).SerializeToString())
    flags = ("--load", "--repeats", 1, "--device", "cpu", "--cache-dir", tmp_path / "cache")
    found = command("bench", file, *flags)
    peaks = {row["name"]: row["peak_bytes"] / found["bytes"] for row in found["loads"]}
    print(peaks)
    ours = [peak for name, peak in peaks.items() if name.startswith("ortlane")]
    assert ours
    assert all(0.9 < peak < 1.15 for peak in ours), peaks
