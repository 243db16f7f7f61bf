"""A model is known by its content, and a file that is none is named for what it is."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from cli_models import identity_model, port, save_model
from numpy.testing import assert_array_equal

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'7' * 64}\nsize 4096\n"
PAGE = "\r\n<!DOCTYPE html>\r\n<title>Café</title>"
IMPOSTORS = [
    (POINTER.replace("\n", "\r\n").encode("utf-8-sig"), "Git LFS pointer"),
    (POINTER.encode("utf-16"), "Git LFS pointer"),
    (PAGE.encode("utf-8-sig"), "web page"),
    (PAGE.encode("utf-16"), "web page"),
    (b"Entry not found", "server's error message"),
    (b'{"error": "Invalid username or password."}\n', "server's error message"),
    (b"PK\3\4" + bytes(26) + b"model/data.pkl", "PyTorch checkpoint"),
    (pickle.dumps({"weight": [1.0]}, 2), "PyTorch checkpoint"),
    (pickle.dumps({"weight": [1.0]}, 5), "pickle"),
    ((8).to_bytes(8, "little") + b'{"w":{}}', "safetensors"),
    (b"GGUF\3\0\0\0", "GGUF"),
    (b"\x89HDF\r\n\x1a\n", "Keras"),
    (b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
    (gzip.compress(b"model"), "gzip"),
    (b"\x93NUMPY\1\0", "NumPy array"),
]


@pytest.mark.parametrize(("content", "kind"), IMPOSTORS, ids=[row[1] for row in IMPOSTORS])
def test_a_file_that_is_no_model_is_named(ortlane, content, kind):
    Path("model.onnx").write_bytes(content)
    message = ortlane.error("run", "model.onnx")
    assert '"model.onnx" is not ONNX: it is ' in message
    assert kind in message


def test_external_data_that_was_never_fetched_is_named(ortlane):
    node = onnx.helper.make_node("Neg", ["w"], ["y"])
    path = save_model([node], [], [port("y")], {"w": np.ones(1024, np.float32)})
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="model.data")
    Path("model.data").write_text(POINTER)
    assert 'model.data", a Git LFS pointer' in ortlane.error("run", path)


@pytest.mark.parametrize("name", ["模型 (copy 2).ONNX", "МОДЕЛЬ.ORT", "download"])
@pytest.mark.parametrize("saved_as", ["saved.onnx", "saved.ort"])
def test_a_model_of_either_format_may_have_any_name(ortlane, name, saved_as):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = saved_as
    options.log_severity_level = 3
    onnxruntime.InferenceSession(identity_model(), options, ["CPUExecutionProvider"])
    Path(saved_as).rename(name)
    Path("x.json").write_text("[1, 2]")
    assert_array_equal(ortlane.results(name, "-i", "x.json")["y"], [1, 2])
