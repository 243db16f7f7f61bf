"""Inputs that are made by a preprocessor, fixed at load, or kept in the model's buffers."""

from typing import Any

import numpy as np
import ortlane
import pytest
from python_support import assert_affine, assert_same, build, fails, on_cpu, oracle, rows

SCALE = "(float[n, 4] x, float[4] v, int32 k) => (float[n, 4] y) {"
SCALE += " f = Cast<to = 1>(k)  w = Mul(v, f)  y = Mul(x, w) }"


def test_bit_planes_are_expanded(random: np.random.Generator) -> None:
    graph = build("(float[n, 3, 8, 8] planes) => (float[n, 3, 8, 8] y) { y = Neg(planes) }")
    model = on_cpu(graph, preprocess={"planes": ortlane.BitPlanes()})
    assert [port.name for port in model.inputs] == ["planes.masks", "planes.values"]
    masks = random.integers(0, 2**64, (2, 3), dtype=np.uint64)
    values = random.standard_normal((2, 3), dtype=np.float32)
    bits = np.unpackbits(masks.view(np.uint8), bitorder="little").reshape(2, 3, 8, 8)
    wanted = oracle(graph, {"planes": bits * values[..., None, None]})
    assert_same(model.run({"planes.masks": masks, "planes.values": values}), wanted)


@pytest.mark.parametrize(
    "image",
    [
        ortlane.Image(),
        ortlane.Image(mean=0.5, std=np.float32(0.25)),
        ortlane.Image(mean=[0.485, 0.456, 0.406], std=np.array([0.2, 0.3, 0.4]), bgr=True),
    ],
    ids=str,
)
def test_images_are_normalised(random: np.random.Generator, image: ortlane.Image) -> None:
    graph = build("(float[n, 3, h, w] x) => (float[n, 3, h, w] y) { y = Neg(x) }")
    pixels = random.integers(0, 256, (2, 5, 7, 3), dtype=np.uint8)
    ready = ((pixels[..., ::-1] if image.bgr else pixels) / 255 - image.mean) / image.std
    wanted = oracle(graph, {"x": ready.transpose(0, 3, 1, 2).astype(np.float32)})
    got = on_cpu(graph, preprocess={"x": image}).run({"x": pixels})
    np.testing.assert_allclose(got["y"], wanted["y"], atol=1e-5)


@pytest.mark.parametrize(
    "v", [[1, 2, 3, 4], np.arange(1.0, 5), np.arange(4, 0, -1, dtype=">f4")[::-1]], ids=repr
)
def test_constants_are_numbers_lists_or_arrays(random: np.random.Generator, v: Any) -> None:
    model = on_cpu(build(SCALE), constants={"v": v, "k": 3})
    assert [port.name for port in model.inputs] == ["x"]
    x = rows(random)
    inputs = {"x": x, "v": np.array([1, 2, 3, 4], "f"), "k": np.array(3, np.int32)}
    assert_same(model.run({"x": x}), oracle(build(SCALE), inputs))


def test_a_constant_is_copied_at_load() -> None:
    v = np.ones(4, "f")
    model = on_cpu(build(SCALE), constants={"v": v})
    v[:] = 9
    assert model.run({"x": [[1, 2, 3, 4]], "k": 2})["y"].tolist() == [[2, 4, 6, 8]]


def test_a_buffer_serves_as_input_and_output_and_outlives_its_model(
    affine: ortlane.Model, random: np.random.Generator
) -> None:
    x, y = affine.buffer((3, 4)), affine.buffer([3, 4], "float32")
    assert_same(x, np.zeros((3, 4), "f"))
    assert_same(affine.buffer((), np.int8), np.zeros((), np.int8))
    x[:] = rows(random)
    results = affine.run({"x": x}, into={"y": y})
    affine.close()
    assert results["y"] is y
    assert_affine(results, x)


def test_a_wrong_buffer_is_refused(affine: ortlane.Model) -> None:
    with fails("invalid_argument", "cannot hold"):
        affine.buffer((2,), object)
    with fails("invalid_argument", "negative"):
        affine.buffer((-1,))
    with fails("invalid_argument", "tuple of integers"):
        affine.buffer((1.5,))
