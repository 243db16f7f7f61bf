"""Files give the same tensor however they were saved."""

import io
import json
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from cli_models import element_type, port, save_model
from numpy.testing import assert_array_equal
from onnx import helper, numpy_helper

NUMERIC = ["bool", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


def sample(dtype) -> np.ndarray:
    """Distinct values, with both ends of the type's range."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return (np.arange(24) % 5 < 2).reshape(2, 3, 4)
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return np.array([limits.min, *range(22), limits.max], dtype).reshape(2, 3, 4)


def assert_arrives(ortlane, file, array):
    assert_array_equal(ortlane.echo(file, array.dtype), array, strict=True)


@pytest.mark.parametrize("dtype", NUMERIC)
@pytest.mark.parametrize(("byte_order", "layout"), [("<", "C"), (">", "F")])
def test_npy_in_any_byte_order_and_layout(ortlane, dtype, byte_order, layout):
    array = sample(dtype)
    np.save("x.npy", array.astype(array.dtype.newbyteorder(byte_order), order=layout))
    assert_arrives(ortlane, "x.npy", array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_of_any_version(ortlane, version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, sample("f4"), version)
    assert_arrives(ortlane, "x.npy", sample("f4"))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,) * 64])
def test_scalars_empty_tensors_and_the_greatest_rank(ortlane, shape):
    array = np.full(shape, 7, np.float32)
    np.save("x.npy", array)
    np.savez_compressed("x.npz", x=array)
    onnx.save_tensor(numpy_helper.from_array(array), "x.pb")
    for file in ("x.npy", "x.npz", "x.pb"):
        assert_arrives(ortlane, file, array)


def test_strings_in_every_format(ortlane):
    array = np.array([["", "naïve", "NaN"], ["日本語", "🙂", 'a "b" \\']])
    np.save("little.npy", array)
    np.save("big.npy", array.astype(">U9", order="F"))
    np.save("bytes.npy", np.char.encode(array, "utf-8"))
    onnx.save_tensor(numpy_helper.from_array(array.astype(object)), "x.pb")
    Path("x.json").write_text(json.dumps(array.tolist()))
    for file in ("little.npy", "big.npy", "bytes.npy", "x.pb", "x.json"):
        assert_arrives(ortlane, file, array)


def test_bfloat16_as_ml_dtypes_saves_it(ortlane):
    np.save("x.npy", np.array([1.5, -256], ml_dtypes.bfloat16))
    assert ortlane.echo("x.npy", ml_dtypes.bfloat16).tolist() == [1.5, -256]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64", [False, True])
def test_npz_stored_or_deflated(ortlane, monkeypatch, save, zip64):
    array = np.arange(300_000, dtype=np.int32).reshape(3, -1)
    with monkeypatch.context() as patch:
        if zip64:
            patch.setattr(zipfile, "ZIP64_LIMIT", 0)
        save("x.npz", other=array[0], x=array)
    assert (b"PK\6\6" in Path("x.npz").read_bytes()) == zip64
    assert_arrives(ortlane, "x=x.npz", array)


def test_npz_that_compresses_a_thousandfold(ortlane):
    np.savez_compressed("x.npz", x=np.zeros(20_000_000, np.uint8))
    assert_arrives(ortlane, "x.npz", np.zeros(20_000_000, np.uint8))


def test_npz_made_by_an_archiver(ortlane):
    content = io.BytesIO()
    np.save(content, sample("f4"))
    with zipfile.ZipFile("X.ZIP", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._x.npy", "notes")
        archive.writestr("folder/", "")
        archive.writestr("x.NPY", content.getvalue())
    assert_arrives(ortlane, "X.ZIP", sample("f4"))


@pytest.mark.parametrize("dtype", NUMERIC)
def test_pb_with_raw_or_typed_data(ortlane, dtype):
    array = sample(dtype)
    typed = helper.make_tensor("x", element_type(dtype), array.shape, array.ravel())
    assert not typed.raw_data
    Path("typed.PB").write_bytes(typed.SerializeToString())
    onnx.save_tensor(numpy_helper.from_array(array, "x"), "raw.pb")
    assert_arrives(ortlane, "typed.PB", array)
    assert_arrives(ortlane, "raw.pb", array)


def test_pb_with_packed_dimensions_and_unpacked_values(ortlane):
    dimensions, int64 = b"\x0a\x02\x01\x03", b"\x10\x07"
    Path("x.pb").write_bytes(dimensions + b"\x38\x05" + b"\x3a\x02\x06\x07" + int64)
    assert_arrives(ortlane, "x.pb", numpy_helper.to_array(onnx.load_tensor("x.pb")))


@pytest.mark.parametrize(
    "name",
    [
        "bfloat16",
        "float8_e4m3fn",
        "float8_e4m3fnuz",
        "float8_e5m2",
        "float8_e5m2fnuz",
        "float8_e8m0fnu",
        "float4_e2m1fn",
        "int4",
        "uint4",
        "int2",
        "uint2",
    ],
)
def test_pb_with_every_value_of_a_small_type(ortlane, name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    bits = (ml_dtypes.iinfo if "int" in name else ml_dtypes.finfo)(dtype).bits
    array = np.arange(2**bits + 1).astype(f"u{dtype.itemsize}")
    array = (array & (2**bits - 1)).view(dtype)
    onnx.save_tensor(numpy_helper.from_array(array), "x.pb")
    assert_array_equal(ortlane.echo("x.pb", np.float32), array.astype(np.float32))


def test_pb_with_packed_nibbles_in_a_typed_field(ortlane):
    onnx.save_tensor(helper.make_tensor("x", onnx.TensorProto.INT4, [3], [7, -8, -1]), "x.pb")
    assert ortlane.echo("x.pb", np.int8).tolist() == [7, -8, -1]


@pytest.mark.parametrize("dtype", NUMERIC)
def test_json_keeps_every_digit(ortlane, dtype):
    Path("x.json").write_text(json.dumps(sample(dtype).tolist()))
    assert_arrives(ortlane, "x.json", sample(dtype))


@pytest.mark.parametrize("value", [2.5, [], [[], []], [0, np.nan, -1, np.inf, 1e3, -np.inf, 2**70]])
def test_json_as_python_writes_it(ortlane, value):
    Path("x.json").write_text(json.dumps({'NaN\\" 1': value}))
    assert_arrives(ortlane, "x=x.json", np.array(value, np.float64))


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), *(("\ufeff", name) for name in ("utf-8", "utf-16-le", "utf-16-be"))],
)
def test_json_as_windows_saves_it(ortlane, mark, encoding):
    text = mark + '{\r\n\t"x": ["é", "🙂"]\r\n}\r\n'
    Path("X.JSON").write_bytes(text.encode(encoding))
    assert_arrives(ortlane, "X.JSON", np.array(["é", "🙂"]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_is_known_by_its_content(ortlane, encoding):
    Path("x.txt").write_bytes("\r\n [1, 2]".encode(encoding))
    assert_arrives(ortlane, "x.txt", np.array([1, 2]))


def test_npy_with_any_spelling_of_its_type(ortlane):
    """The format allows whatever `numpy.dtype` takes. Only other writers make use of that."""
    names = [np.dtype(code).name for code in NUMERIC] + ["double", "long", "ubyte", "=f4", "f4"]
    spellings = names + [order + letter for order in "<>" for letter in "?bBhHiIlLqQefd"]
    if np.dtype("long").itemsize == 4:  # As on Windows. ortlane reads 8 bytes on every system.
        spellings = [each for each in spellings if each.strip("<>") not in ("long", "l", "L")]
    arrays = {
        f"x{index}": sample(np.dtype(name).newbyteorder("="))
        for index, name in enumerate(spellings)
    }
    with zipfile.ZipFile("x.npz", "w") as archive:
        for (name, array), spelling in zip(arrays.items(), spellings, strict=True):
            header = f"{{u'shape': (2, 3, 4), u'descr': u'{spelling}', u'fortran_order': False}}\n"
            start = b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode()
            archive.writestr(f"{name}.npy", start + array.astype(spelling).tobytes())
    model = save_model(
        [helper.make_node("Identity", [name], [f"{name} again"]) for name in arrays],
        [port(name, array.dtype) for name, array in arrays.items()],
        [port(f"{name} again", array.dtype) for name, array in arrays.items()],
    )
    results = ortlane.results(model, "-i", "x.npz")
    for name, array in np.load("x.npz").items():
        assert_array_equal(results[f"{name} again"], array, name)
