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


def two_readers(name: str, first: str, second: str) -> tuple[str, str]:
    """The models give a = name, and b = 10 * a + name, each from an input of its own."""
    return (
        f"({first} {name}) => (float[n,t] a) {{ a = Cast<to=1>({name}) }}",
        f"""(float[n,t] a, {second} {name}) => (float[n,t] b) <float ten = {{10}}>
            {{ own = Cast<to=1>({name})  tens = Mul(a, ten)  b = Add(tens, own) }}""",
    )


@pytest.mark.parametrize(
    ("name", "first", "second", "reason"),
    [
        ("input_ids", "int64[n,t]", "int64[n,t]", "token ids"),
        ("mask", "int64[n,source]", "int64[n,target]", "different names"),
        ("x", "float[n,source]", "float[n,target]", "different names"),
    ],
)
def test_inputs_that_may_mean_different_things_are_one_only_if_wires_say_so(
    name: str, first: str, second: str, reason: str
) -> None:
    graphs = two_readers(name, first, second)
    with fails("invalid_argument", f'{reason}.*"1.{name}" from "caller.*from "0.{name}"'):
        chain(*graphs)
    apart = chain(*graphs, wires={f"1.{name}": "caller.second"})
    assert [port.name for port in apart.inputs] == [name, "second"]
    assert apart.run({name: [[1]], "second": [[2]]})["b"] == 12
    for wires in ({f"1.{name}": f"0.{name}"}, {name: f"caller.{name}"}):
        assert chain(*graphs, wires=wires).run({name: [[3]]})["b"] == 33


@pytest.mark.parametrize(("name", "kind"), [("attention_mask", "int64"), ("x", "float")])
def test_masks_and_floats_of_one_name_are_one_input_unless_kept_apart(name: str, kind: str) -> None:
    graphs = two_readers(name, f"{kind}[batch,t]", f"{kind}[n,t]")
    assert chain(*graphs).run({name: [[1]]})["b"] == 11
    apart = chain(*graphs, wires={f"0.{name}": "caller.first"})
    assert apart.run({"first": [[1]], name: [[0]]})["b"] == 10


def test_a_wire_to_a_renamed_input_follows_it() -> None:
    graphs = two_readers("ids", "int64[n,t]", "int64[n,t]")
    both = chain(*graphs, wires={"0.ids": "caller.tokens", "1.ids": "0.ids"})
    assert both.run({"tokens": [[4]]})["b"] == 44


def test_the_caller_may_feed_an_input_that_has_an_earlier_outputs_name() -> None:
    results = chain(DOUBLE, SQUARE, wires={"1.y": "caller.y"}).run({"x": [[1] * 4], "y": [[3] * 4]})
    assert (results["y"][0, 0], results["z"][0, 0]) == (2, 9)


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
