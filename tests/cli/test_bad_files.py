"""A file that is damaged, or claims too much, is refused quickly and with the cause."""

import io
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from cli_models import identity_model
from onnx import TensorProto, load, numpy_helper

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def saved(save, *arrays, **named) -> bytes:
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def npy(descr="'<f4'", shape="(2,)", data=b"\0" * 8) -> bytes:
    header = f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}\n".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + data


def archive(entries, method=zipfile.ZIP_DEFLATED, **claims) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as opened:
        for name, content in entries.items():
            opened.writestr(name, content)
            for field, value in claims.items():
                setattr(opened.getinfo(name), field, value)
    return file.getvalue()


def pb(**fields) -> bytes:
    return TensorProto(**{"data_type": TensorProto.FLOAT, **fields}).SerializeToString()


HUGE = npy(shape=f"({2**33},)", data=b"")
BAD_FILES = [
    ("x.npy", b"", "empty"),
    ("x.npy", b"<!DOCTYPE html>", 'starts with "<!DOCTYPE html>"'),
    ("x.txt", b"1,2\n", "not a .npy, .npz, .safetensors, .pb, .json, PNG or JPEG file"),
    ("x.pb", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ("x.npy", saved(np.save, np.array([{}])), "pickled"),
    ("x.npy", saved(np.save, np.zeros(2, "f4,i4")), "structured"),
    ("x.npy", saved(np.save, np.zeros(2, "datetime64[s]")), '"<M8[s]"'),
    ("x.npy", saved(np.save, X) * 2, "longer than one array"),
    ("x.npy", b"\x93NUMPY\4\0" + b"\0" * 64, "version 4.0"),
    ("x.npy", b"\x93NUMPY\2\0\xff\xff\xff\xff", "limit is 64.0 KiB"),
    ("x.npy", HUGE, "cut short"),
    ("x.npy", npy(shape=f"({2**62}, {2**62})"), "too many elements"),
    ("x.npy", npy(shape=f"({2**64},)"), "header is damaged"),
    ("x.npy", npy(shape="(2,)} {"), "its end should come"),
    ("x.npy", npy(shape="(-2,)"), "header is damaged"),
    ("x.npy", npy(shape=str((1,) * 65)), "at most 64 dimensions"),
    ("x.npy", npy("'<U0'", f"({2**40},)", b""), '"<U0"'),
    ("x.npy", npy("'<U1'", data=b"a\0\0\0\xff\xff\xff\xff"), "[1] is not valid Unicode"),
    ("x.npz", saved(np.savez, x=np.array([{}])), 'Entry "x.npy": It holds pickled'),
    ("x.zip", archive({"notes.txt": b"text" * 9}), '"notes.txt": It is not in the .npy'),
    ("x.npz", archive({"x.npy": npy()}, zipfile.ZIP_BZIP2), "otherwise than by deflate"),
    ("x.npz", archive({"x.npy": npy()}, compress_size=20), "Its data is damaged or cut short"),
    ("x.npz", archive({"x.npy": npy()}, CRC=1), "checksum"),
    ("x.npz", archive({"x.npy": npy()}, zipfile.ZIP_STORED, CRC=1), "checksum"),
    ("x.npz", archive({"x.npy": npy(), "x": npy()}), '"x" twice'),
    ("x.npz", archive({"x.npy": HUGE}), "cut short"),
    ("x.npz", archive({"x.npy": HUGE}, file_size=len(HUGE) + 2**35), "claims 32.0 GiB"),
    ("x.pb", pb(dims=[2**40]), f"needs {2**40} values, but it has 0"),
    ("x.pb", pb(dims=[2**40], data_type=TensorProto.STRING), "but it has 0"),
    ("x.pb", pb(dims=[2], raw_data=b"abc"), "needs 8 bytes"),
    ("x.pb", pb(dims=[-1]), "negative"),
    ("x.pb", pb(dims=[1] * 65), "at most 64 dimensions"),
    ("x.pb", pb(data_type=99), "type 99"),
    ("x.pb", pb(data_type=TensorProto.UINT8, int32_data=[256]), "256, which is no uint8"),
    ("x.pb", pb(data_type=TensorProto.INT8, int32_data=[128]), "128, which is no int8"),
    ("x.pb", pb(data_location=TensorProto.EXTERNAL), "external"),
    ("x.pb", numpy_helper.from_list([X]).SerializeToString(), "not an ONNX TensorProto"),
    ("x.json", b"[[1, 2], [3]]", "the one at [1] has length 1, but the first has 2"),
    ("x.json", b'{"x": [[1], 2]}', 'Entry "x": The lists are ragged: there is a value at [1]'),
    ("x.json", b"[[1, [2]]]", "there is a list at [0,1]"),
    ("x.json", b"[[], [1]]", "ragged"),
    ("x.json", b'[1, "2"]', "mixed at [1]"),
    ("x.json", b"[1, null]", "null at [1]"),
    ("x.json", b'{"x": {"data": [1]}}', "an object"),
    ("x.json", b'{"x": 1, "x": 2}', '"x" twice'),
    ("x.json", b"[NaN,\n NaN,]", "line 2, column 6"),
    ("x.json", b"[1NaN]", "not valid JSON"),
    ("x.json", b"[1e999]", "overflow"),
    ("x.json", b"[1] [2]", "not valid JSON"),
    ("x.json", b"[1, 2]\0[3]", "zero byte"),
    ("x.json", b"[" * 1_000_000, "at most 64 dimensions"),
    ("x.json", "[1]".encode("utf-16")[:-1], "UTF-16"),
    ("x.json", '["\ud800"]'.encode("utf-16", "surrogatepass"), "UTF-16"),
    *(
        ("x.json", "[1]".encode(name), "Save it as UTF-8")
        for name in ("utf-16-le", "utf-16-be", "utf-32", "utf-32-be")
    ),
]


@pytest.mark.parametrize(("file", "content", "cause"), BAD_FILES, ids=[row[2] for row in BAD_FILES])
def test_a_bad_file_is_refused_with_the_cause(ortlane, file, content, cause):
    Path(file).write_bytes(content)
    message = ortlane.refusal(file, timeout=20)
    assert message.startswith(f'error: Cannot read "{file}". ')
    assert cause in message


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("x.npy", saved(np.save, X)),
        ("stored.npz", saved(np.savez, x=X)),
        ("deflated.npz", saved(np.savez_compressed, x=X)),
        ("x.pb", numpy_helper.from_array(X, "x").SerializeToString()),
        ("x.json", b'{"x": [[0, 1, 2], [3, 4, 5]]}'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_truncated_file_is_refused(ortlane, file, content):
    for length in (1, 7, len(content) // 2, len(content) - 1):
        Path(file).write_bytes(content[:length])
        assert f'Cannot read "{file}"' in ortlane.refusal(file)


def test_a_model_given_as_a_tensor_is_refused(ortlane):
    Path("x.pb").write_bytes(load(identity_model()).SerializeToString())
    assert "not an ONNX TensorProto" in ortlane.refusal("x.pb")


@pytest.mark.linux
def test_a_file_beyond_the_limit_is_not_read(ortlane):
    with open("x.npy", "wb") as sparse:
        sparse.truncate(2**36 + 1)
    assert "limit of 64.0 GiB" in ortlane.refusal("x.npy", timeout=20)


@pytest.mark.linux
def test_an_endless_device_is_not_read(ortlane):
    assert "not a file" in ortlane.refusal("/dev/zero", timeout=20)
