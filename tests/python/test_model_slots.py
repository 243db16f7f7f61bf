import gc

import numpy as np
import ortlane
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
