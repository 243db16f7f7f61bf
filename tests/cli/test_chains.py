"""`ortlane run` with several models, and with the options that change what a model is fed."""

import numpy as np
import pytest
from cli_models import from_text, plain

CPU = ("--device", "cpu")
SCALE = "(float[N,4] x, float k) => (float[N,4] y) { y = Mul(x, k) }"
SHIFT = "(float[N,4] y, float k) => (float[N,4] z) { z = Add(y, k) }"


@pytest.fixture
def x(ortlane):
    values = np.random.default_rng(1).standard_normal((5, 4), np.float32)
    np.save("x.npy", values)
    from_text(SCALE, "scale.onnx")
    from_text(SHIFT, "shift.onnx")
    return values


def by_hand(x, scale, shift):
    y = plain("scale.onnx", x=x, k=np.array(scale, "f"))
    return y | plain("shift.onnx", **y, k=np.array(shift, "f"))


def test_models_are_chained_by_name_and_share_an_input(ortlane, x):
    np.save("k.npy", np.float32(3))
    words = ("scale.onnx", "-i", "x=x.npy", "shift.onnx", "-i", "k=k.npy", *CPU)
    wanted = by_hand(x, 3, 3)
    np.testing.assert_equal(ortlane.results(*words), {"z": wanted["z"]})
    np.testing.assert_equal(ortlane.results(*words, "--outputs", "y"), {"y": wanted["y"]})


@pytest.mark.parametrize(("constants", "shift"), [(["k=3"], 3), (["k=3", "1.k=-0.5"], -0.5)])
def test_a_constant_goes_to_the_models_that_have_its_input(ortlane, x, constants, shift):
    flags = [word for each in constants for word in ("--constants", each)]
    found = ortlane.results("scale.onnx", "shift.onnx", "-i", "x.npy", *flags, *CPU)
    np.testing.assert_equal(found["z"], by_hand(x, 3, shift)["z"])


def test_a_wired_chain_is_batched_as_a_whole(ortlane, x):
    other = from_text(SHIFT.replace("y", "other"), "other.onnx")
    flags = ("--wires", "1.other=0.y", "--constants", "k=2", "--max-batch", "2", "--lanes", "1")
    found = ortlane.results("scale.onnx", other, "-i", "x.npy", *flags, *CPU)
    np.testing.assert_equal(found, {"z": by_hand(x, 2, 2)["z"]})


def test_a_preprocessor_goes_to_the_model_that_has_its_input(ortlane):
    first = from_text("(float[N,3,H,W] x) => (float[N,3,H,W] y) { y = Neg(x) }", "first.onnx")
    second = from_text("(float[N,3,H,W] y) => (float[N,3,H,W] z) { z = Abs(y) }", "second.onnx")
    pixels = np.random.default_rng(2).integers(0, 256, (2, 5, 7, 3), np.uint8)
    np.save("x.npy", pixels)
    found = ortlane.results(first, second, "-i", "x.npy", "--preprocess", "x=image:mean=0.5", *CPU)
    ready = (pixels / 255 - 0.5).transpose(0, 3, 1, 2).astype("f")
    np.testing.assert_allclose(found["z"], plain(second, **plain(first, x=ready))["z"], atol=1e-6)


def test_with_max_batch_a_fixed_batch_takes_any_number_of_rows(ortlane, x):
    words = (from_text(SCALE.replace("N", "2")), "-i", "x.npy", "--constants", "k=3", *CPU)
    assert "[2,4]" in ortlane.error("run", *words)
    np.testing.assert_equal(ortlane.results(*words, "--max-batch", "2")["y"], by_hand(x, 3, 0)["y"])


@pytest.mark.parametrize(
    ("switch", "status"), [("", 0), (" true", 0), ("=1", 0), (" false", None), ("=false", None)]
)
def test_a_switch_needs_no_value_even_before_the_model(ortlane, x, switch, status):
    model = from_text("(float[N,4] x) => (float[N,4] y) { y = Softmax<axis=0>(x) }")
    line = f"run --max-batch 5 --assume-independent-rows{switch} {model} -i x.npy --device cpu"
    assert ("Softmax" in ortlane(*line.split(), status=status).stderr) == (status is None)


def test_no_model_of_a_chain_is_overwritten(ortlane, x):
    from_text(SHIFT, "shift.npz")
    assert "overwrite" in ortlane.error(
        "run", "scale.onnx", "shift.npz", "-o", "shift.npz", status=2
    )


def test_a_chain_is_batched_up_to_a_model_whose_rows_mix(ortlane, x):
    from_text("(float[N,4] y) => (float[N,4] z) { z = Softmax<axis=0>(y) }", "mix.onnx")
    words = ("scale.onnx", "mix.onnx", "--constants", "k=3", "--max-batch", "2", *CPU)
    wanted = plain("mix.onnx", **plain("scale.onnx", x=x, k=np.array(3, "f")))
    np.testing.assert_equal(ortlane.results(*words, "-i", "x.npy"), wanted)
    timed = ortlane.json("bench", *words, "--batch", "3", "--callers", "1", "--seconds", "0.05")
    assert {row["batch"] for row in timed["timings"]} == {3}
