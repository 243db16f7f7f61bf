import gc

import numpy as np
import ortlane
import pytest
from python_support import AFFINE, assert_affine, build, fails, identity, on_cpu, rows


def test_a_slot_is_filled_again_and_again(
    affine: ortlane.Model, random: np.random.Generator
) -> None:
    with affine.slot({"x": (8, 4)}) as slot:
        assert not slot.inputs["x"].any()
        for count in (8, 3, 0, 5):
            x = slot.inputs["x"][:count] = rows(random, count)
            assert_affine(slot.run(rows=count), x)
            assert_affine(slot.submit(count).result(), x)
        assert_affine(slot.run(), slot.inputs["x"])
        with fails("invalid_argument", "rows"):
            slot.run(rows=9)


@pytest.mark.parametrize("max_batch", [0, 4])
def test_some_rows_go_to_the_front_of_a_full_size_buffer(random, max_batch):
    model = on_cpu(build(AFFINE), max_batch=max_batch)
    with model.slot({"x": (8, 4)}) as slot:
        x = slot.inputs["x"][:3] = rows(random, 3)
        wanted = model.run({"x": x})["y"]
        y = np.full((8, *wanted.shape[1:]), 7, wanted.dtype)
        assert slot.run(3, into={"y": y})["y"] is y
    np.testing.assert_array_equal(y[:3], wanted)
    assert (y[3:] == 7).all()


def test_a_buffer_whose_first_axis_has_no_rows_is_filled_whole(random):
    turned = "(float[?, 4] x) => (float[?, ?] y) { y = Transpose(x) }"
    with on_cpu(build(turned)).slot({"x": (4, 4)}) as slot:
        x = slot.inputs["x"][:3] = rows(random, 3)
        np.testing.assert_array_equal(slot.run(3, into={"y": np.empty((4, 3), "f")})["y"], x.T)
        with fails("invalid_argument", "buffer"):
            slot.run(3, into={"y": np.empty((4, 4), "f")})


def test_views_and_requests_outlive_the_slot_and_the_model(random: np.random.Generator) -> None:
    x = rows(random, 100_000)
    with on_cpu(build(AFFINE)).slot({"x": x.shape}) as slot:
        view = slot.inputs["x"]
        view[:] = x
        future = slot.submit()
    with fails("closed"):
        slot.run()
    assert_affine(future.result(), x)
    del slot, future
    gc.collect()
    view += 1
    np.testing.assert_array_equal(view, x + 1)


def test_a_slot_that_cannot_be_made_says_why(affine: ortlane.Model) -> None:
    with fails("invalid_argument", "Give its shape"):
        affine.slot()
    with fails("invalid_argument", "negative"):
        affine.slot({"x": (-1, 4)})
    with fails("unsupported", "in place"):
        on_cpu(identity("string")).slot({"x": (2,)})
