"""safetensors, standard input, and the files that are named for what they are."""

import io
import json
import pickle
import struct
import wave
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from cli_models import dense_model, identity_model, plain
from PIL import Image

X = np.arange(8, dtype=np.float32).reshape(2, 4)
BIAS = np.float32([1, 2, 3])


def safetensors(header, data=b"", length=0) -> bytes:
    text = json.dumps(header).encode().ljust(length)
    return struct.pack("<Q", len(text)) + text + data


def entry(dtype="F32", shape=(2,), offsets=(0, 8)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


# These lengths make the file start as JSON does, and as a pickle does.
@pytest.mark.parametrize("length", [0x17B, 0x280])
def test_safetensors_feed_inputs_by_name(ortlane, length):
    header = {
        "__metadata__": {"format": "pt"},
        "x": entry(shape=X.shape, offsets=(12, 44)),
        "bias": entry(shape=[3], offsets=(0, 12)),
    }
    Path("in.safetensors").write_bytes(safetensors(header, BIAS.tobytes() + X.tobytes(), length))
    found = ortlane.results(dense_model(), "-i", "in.safetensors", "--device", "cpu")
    np.testing.assert_equal(found, plain("model.onnx", x=X, bias=BIAS))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("BOOL", bool),
        ("U8", "u1"),
        ("I16", "i2"),
        ("I64", "i8"),
        ("F16", "f2"),
        ("F64", "f8"),
        ("BF16", ml_dtypes.bfloat16),
        ("F8_E4M3", ml_dtypes.float8_e4m3fn),
        ("F8_E5M2", ml_dtypes.float8_e5m2),
    ],
)
def test_safetensors_of_each_type(ortlane, name, dtype):
    values = X.astype(dtype)
    header = {"x": entry(name, X.shape, (0, values.nbytes))}
    Path("x.safetensors").write_bytes(safetensors(header, values.tobytes()))
    np.testing.assert_array_equal(ortlane.echo("x.safetensors", "f"), values.astype("f"))


def written(write) -> bytes:
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def zipped(name):
    def write(file):
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(name, b"content")

    return written(write)


def write_wav(file):
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes(bytes(64))


def picture(kind):
    return written(lambda file: Image.new("RGB", (4, 4)).save(file, kind))


REFUSED = [
    ("x.safetensors", safetensors({"x": entry()}, bytes(7)), "cut short"),
    ("x.safetensors", safetensors({"x": entry()})[:20], "It is cut short"),
    ("x.safetensors", safetensors({"x": entry()}, bytes(9)), "belong to no tensor"),
    ("x.safetensors", safetensors({"x": entry(), "y": entry()}, bytes(8)), "overlaps"),
    ("x.safetensors", safetensors({"x": entry(shape=[2**40])}, bytes(8)), f"needs {2**42} bytes"),
    ("x.safetensors", safetensors({"x": entry(shape=[-2])}, bytes(8)), "no list of sizes"),
    ("x.safetensors", safetensors({"x": entry(offsets=[8, 0])}, bytes(8)), "are [8,0]"),
    ("x.safetensors", safetensors({"x": entry("F6_E2M3")}, bytes(8)), '"F6_E2M3"'),
    ("x.safetensors", safetensors({"x": 1}), 'Entry "x": It states no dtype'),
    ("x.safetensors", struct.pack("<Q", 2) + b"{]", "header is damaged"),
    ("x.safetensors", struct.pack("<Q", 2**31) + b"{}", "header claims 2.0 GiB"),
    ("x.pt", zipped("x/data.pkl"), "a PyTorch file"),
    ("x.pkl", pickle.dumps([1.0]), "a pickle"),
    ("x.xlsx", zipped("[Content_Types].xml"), "spreadsheet"),
    ("x.CSV", "a;b\r\n1,5;2\r\n".encode("utf-16"), "a CSV table"),
    ("x.wav", written(write_wav), "WAV audio"),
    ("x.jpg", picture("WEBP"), "a WebP image. Convert it to PNG or JPEG"),
    ("x.gif", picture("GIF"), "a GIF image"),
    ("x.tif", picture("TIFF"), "a TIFF image"),
    ("x.bmp", picture("BMP"), "a BMP image"),
    ("x.jpg", b"\0\0\0\x18ftypheic", "a HEIC image"),
]


@pytest.mark.parametrize(("file", "content", "cause"), REFUSED, ids=[row[2] for row in REFUSED])
def test_a_file_that_cannot_be_read_is_named_for_what_it_is(ortlane, file, content, cause):
    Path(file).write_bytes(content)
    message = ortlane.refusal(file, timeout=20)
    assert message.startswith(f'error: Cannot read "{file}". ')
    assert cause in message


def test_a_streamed_run_names_a_pytorch_file_too(ortlane):
    Path("x.pt").write_bytes(zipped("x/data.pkl"))
    assert "a PyTorch file" in ortlane.error("run", dense_model(), "-i", "x.pt", "--max-batch", "2")


@pytest.mark.parametrize("flags", [(), ("--max-batch", "2")])
def test_a_dash_is_standard_input(ortlane, flags):
    np.save("x.npy", X)
    np.save("bias.npy", BIAS)
    np.savez("all.npz", x=X, bias=BIAS)
    wanted = plain(dense_model(), x=X, bias=BIAS)
    for file, inputs in {"all.npz": ["-"], "x.npy": ["x=-", "-i", "bias=bias.npy"]}.items():
        with open(file, "rb") as stdin:
            found = ortlane.results("model.onnx", "-i", *inputs, *flags, stdin=stdin)
        np.testing.assert_allclose(found["scores"], wanted["scores"], rtol=2e-3)


def test_standard_input_is_read_once_and_must_hold_something(ortlane):
    assert "empty" in ortlane.refusal("-", input="")
    words = ("run", dense_model(), "-i", "x=-", "-i", "bias=-")
    assert "standard input twice" in ortlane.error(*words, input="[1]", status=2)


@pytest.mark.parametrize(("size", "limit"), [("2G", 2**31), ("512m", 2**29), ("2GB", 2 * 10**9)])
def test_devices_and_sizes_as_people_type_them(ortlane, size, limit):
    words = (identity_model(), "-i", "-", "--device", "CPU", "--memory-limit", size)
    report = ortlane.json("bench", *words, "--seconds", "0.01", input="[1.5]")["report"]
    assert (report["device"], report["memory_limit"]) == ("cpu", limit)
