"""Inputs are converted to the model's types, but an integer is never changed."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from cli_models import identity_model
from numpy.testing import assert_array_equal


@pytest.mark.parametrize(
    ("array", "dtype"),
    [
        (np.array([0.1, -1e-50, np.nan, np.inf, 3e38]), np.float32),
        (np.array([0.1, 65519, 1e-7, 1 + 2**-11 + 2**-40, -np.inf]), np.float16),
        (np.array([-(2**31), 5], np.int32), np.int64),
        (np.array([0, 255]), np.uint8),
        (np.array([2**24, -(2**63)]), np.float32),
        (np.array([-3.0, 2.0**62]), np.int64),
        (np.array([0, 1]), np.bool_),
        (np.array([True, False]), np.float32),
    ],
)
def test_what_people_save_is_converted_with_a_note(ortlane, array, dtype):
    np.save("x.npy", array)
    done = ortlane("run", identity_model(dtype), "-i", "x.npy", "-o", "y.npz")
    assert f'note: Input "x" is converted from {array.dtype} to {np.dtype(dtype)}.' in done.stderr
    assert_array_equal(np.load("y.npz")["y"], array.astype(dtype), strict=True)


def test_the_right_type_gets_no_note(ortlane):
    np.save("x.npy", np.ones(2, np.float32))
    assert not ortlane("run", identity_model(), "-i", "x.npy", "--device", "cpu").stderr


@pytest.mark.parametrize(
    "name",
    ["bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"],
)
def test_small_floats_round_as_ml_dtypes_does_and_are_saved_as_float32(ortlane, name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    every = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    every = every.astype(np.float32)
    exact = np.unique(every[np.isfinite(every)])
    ties = exact[:-1] / 2 + exact[1:] / 2
    array = np.concatenate([every, ties, np.nextafter(ties, -np.inf), np.nextafter(ties, np.inf)])
    np.save("x.npy", array)
    with np.errstate(invalid="ignore"):
        wanted = array.astype(dtype).astype(np.float32)
    assert_array_equal(ortlane.echo("x.npy", dtype), wanted, strict=True)


@pytest.mark.parametrize(
    ("array", "dtype", "message"),
    [
        (np.array([[0, 1], [2**31, 3]]), np.int32, "2147483648 at [1,0] does not fit in int32"),
        (np.array([-1]), np.uint64, "-1 at [0] does not fit"),
        (np.array([2**63], np.uint64), np.int64, "9223372036854775808 at [0] does not fit"),
        (np.array([2.0**63]), np.int64, "does not fit"),
        (np.array(2), np.bool_, "value 2 does not fit in bool"),
        (np.array([1, 2.5]), np.int64, "2.5 at [1] is not a whole number"),
        (np.array([np.nan]), np.int64, "nan at [0] is not a whole number"),
        (np.array([2**24 + 1]), np.float32, "16777217 at [0] would become 16777216"),
        (np.array([2**63 - 1]), np.float64, "would become 9223372036854775808"),
        (np.array([2049]), np.float16, "would become 2048"),
        (np.array([1e39]), np.float32, "1e+39 at [0] does not fit in float32"),
        (np.array([65520.0]), np.float16, "does not fit in float16"),
        (np.array([1e300]), ml_dtypes.bfloat16, "does not fit in bfloat16"),
        (np.array([np.inf]), ml_dtypes.float8_e4m3fn, "does not fit"),
        (np.array([1j]), np.float32, "imaginary"),
        (np.array(["1"]), np.float32, "strings, not numbers"),
        (np.array([1]), str, "numbers, not strings"),
    ],
)
def test_a_conversion_that_changes_a_value_is_refused(ortlane, array, dtype, message):
    np.save("x.npy", array)
    refusal = ortlane.refusal("x.npy", dtype)
    assert 'Input "x" cannot be converted' in refusal
    assert message in refusal


@pytest.mark.parametrize(
    ("text", "dtype", "message"),
    [
        ("[-9223372036854775809]", np.int64, "-9223372036854775809 at [0] does not fit"),
        ("[18446744073709551616]", np.uint64, "does not fit"),
        ("[9007199254740993.0]", np.int64, "may have lost digits"),
        ("[1.0, 9007199254740993]", np.int64, "9007199254740993 at [1] would change"),
        ("[-1, 18446744073709551615]", np.float64, "at [1] would change"),
    ],
)
def test_a_long_json_integer_is_never_rounded(ortlane, text, dtype, message):
    Path("x.json").write_text(text)
    assert message in ortlane.refusal("x.json", dtype)


def test_an_empty_json_list_suits_any_type(ortlane):
    Path("x.json").write_text("[]")
    assert ortlane.echo("x.json", str).shape == (0,)
