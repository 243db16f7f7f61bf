import asyncio
from typing import Any

import numpy as np
import ortlane
import pytest
from python_models import DOUBLE, SQUARE, double_and_square
from python_support import PATIENCE_SECONDS, assert_same, build, fails, on_cpu, oracle, rows


def chain(*graphs: str, **options: Any) -> ortlane.Pipeline:
    return ortlane.Pipeline((on_cpu(build(graph)) for graph in graphs), **options)


def test_a_pipeline_is_called_as_a_model_is(random: np.random.Generator) -> None:
    with chain(DOUBLE, SQUARE) as both:
        assert repr(both) == "<ortlane.Pipeline (x) -> (z) on cpu>"
        both.warm_up({"x": (3, 4)})
        a, b, c, d = (rows(random) for _ in range(4))
        assert_same(both.run({"x": a}), double_and_square(a))
        assert_same(both.submit({"x": b.tolist()}).result(), double_and_square(b))
        assert_same(asyncio.run(both.run_async({"x": c})), double_and_square(c))
        with both.slot({"x": (3, 4)}) as slot:
            slot.inputs["x"][:] = d
            assert_same(slot.run(), double_and_square(d))
    assert both.stats()["requests"] == 4
    with fails("closed"):
        both.run({"x": a})


def test_an_intermediate_comes_only_when_asked_for(random: np.random.Generator) -> None:
    both = chain(DOUBLE, SQUARE)
    assert [(port.name, port.shape) for port in both.intermediates] == [("y", ("n", 4))]
    x, y = rows(random), np.empty((3, 4), "f")
    results = both.run({"x": x}, outputs=["z", "y"], into={"y": y})
    assert results["y"] is y
    assert_same(results, double_and_square(x) | oracle(build(DOUBLE), {"x": x}))


def test_wires_join_ports_of_different_names(random: np.random.Generator) -> None:
    both = chain(DOUBLE, SQUARE.replace("y", "other"), wires={"1.other": "0.y"})
    x = rows(random)
    assert_same(both.run({"x": x}), double_and_square(x))


def test_a_pipeline_batches_and_outlives_its_models(random: np.random.Generator) -> None:
    with on_cpu(build(DOUBLE)) as first, on_cpu(build(SQUARE)) as second:
        both = ortlane.Pipeline([first, second], max_batch=4, max_delay=PATIENCE_SECONDS)
    inputs = [rows(random, 2), rows(random, 2)]
    for future, x in [(both.submit({"x": x}), x) for x in inputs]:
        assert_same(future.result(), double_and_square(x))
    assert both.stats()["batches"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wires": {"1.y": "0.absent"}}, "absent"),
        ({"max_bacth": 4}, "max_bacth"),
        ({"when_full": "overflow"}, "when_full"),
    ],
    ids=str,
)
def test_a_wrong_option_is_named(options: dict[str, Any], message: str) -> None:
    with fails("invalid_argument", message):
        chain(DOUBLE, SQUARE, **options)


def test_only_loaded_models_are_chained(affine: ortlane.Model) -> None:
    for wrong in (["a.onnx", "b.onnx"], affine):
        with fails("invalid_argument", "list of ortlane.Model"):
            ortlane.Pipeline(wrong)
    with fails("invalid_argument"):
        ortlane.Pipeline([])
