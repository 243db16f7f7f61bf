import asyncio

import numpy as np
import ortlane
import pytest
from python_models import DOUBLE, RECURRENT, STATE, PlainLoop
from python_support import assert_same, build, fails, on_cpu, oracle, rows, run_script


@pytest.fixture(params=[0, 4], ids=["alone", "batched"])
def model(request: pytest.FixtureRequest) -> ortlane.Model:
    return on_cpu(build(RECURRENT), state=STATE, max_batch=request.param)


def test_each_way_to_call_is_one_step(model: ortlane.Model, random: np.random.Generator) -> None:
    loop, y = PlainLoop(), np.empty((1, 4), "f")
    a, b, c, d, e = (rows(random, 1) for _ in range(5))
    with model.sequence() as steps:
        assert model.stats()["sequences"] == 1
        assert_same(steps.run({"x": a}), loop.step(a))
        futures = [steps.submit({"x": b}), steps.submit({"x": c.tolist()})]
        last = asyncio.run(steps.run_async({"x": d}))
        assert_same([*(each.result() for each in futures), last], [loop.step(x) for x in (b, c, d)])
        results = steps.run({"x": e}, outputs=["y", "hn"], into={"y": y})
        assert results["y"] is y
        assert_same(results, loop.step(e) | {"hn": loop.h})
    assert model.stats()["sequences"] == 0
    with fails("closed"):
        steps.run({"x": a})


def test_state_is_read_forked_and_restored(
    model: ortlane.Model, random: np.random.Generator
) -> None:
    start, a, b = rows(random, 1)[None], rows(random, 1), rows(random, 1)
    steps, loop = model.sequence({"h": start.tolist()}), PlainLoop(start)
    first = steps.run({"x": a})
    assert_same(first, loop.step(a))
    saved, fork = steps.state(), steps.fork()
    assert_same(saved, {"h": loop.h})
    second = loop.step(b)
    for each in (steps, fork, model.sequence(saved)):
        assert_same(each.run({"x": b}), second)
    steps.reset(saved)
    assert_same(steps.run({"x": b}), second)
    steps.reset()
    assert_same(steps.run({"x": a}), first)


def test_a_failed_step_leaves_the_state(model: ortlane.Model, random: np.random.Generator) -> None:
    steps, loop = model.sequence(), PlainLoop()
    for _ in range(2):
        x = rows(random, 1)
        with fails("invalid_argument", '"x"'):
            steps.run({"x": x[:, :3]})
        assert_same(steps.run({"x": x}), loop.step(x))


def test_many_sequences_step_in_one_call(random: np.random.Generator) -> None:
    model = on_cpu(build(RECURRENT), state=STATE, max_batch=4)
    pairs = [(model.sequence(), PlainLoop()) for _ in range(6)]
    for count in (6, 2, 5):
        chosen = [pairs[index] for index in random.permutation(6)[:count]]
        x, y = rows(random, count), np.empty((count, 4), "f")
        results = model.run_sequences((steps for steps, _ in chosen), {"x": x}, into={"y": y})
        assert results["y"] is y
        wanted = [loop.step(row[None])["y"] for (_, loop), row in zip(chosen, x, strict=True)]
        assert_same(y, np.concatenate(wanted))
    with fails("invalid_argument", "list of ortlane.Sequence"):
        model.run_sequences([pairs[0][0], None], {"x": rows(random, 2)})


def test_a_pipeline_has_sequences_too(random: np.random.Generator) -> None:
    tail = build(DOUBLE.replace("y", "twice").replace("x", "y"))
    steps = ortlane.Pipeline([on_cpu(build(RECURRENT)), on_cpu(tail)], state=STATE).sequence()
    loop = PlainLoop()
    for _ in range(3):
        x = rows(random, 1)
        assert_same(steps.run({"x": x}), oracle(tail, loop.step(x)))


def test_a_model_without_state_has_no_sequences(affine: ortlane.Model) -> None:
    with fails("invalid_argument", "state"):
        affine.sequence()


@pytest.mark.parametrize(
    "waiting", ["steps.close()", "steps.state()", "steps.fork()", "steps.reset()"]
)
def test_other_threads_run_while_a_sequence_waits(waiting: str) -> None:
    """The step ends only when a Python thread lets it, so a held GIL would hang the script."""
    script = f"""
        import threading
        from python_support import *
        with Blocker(state={{"x": "z"}}) as blocker:
            steps = blocker.model.sequence({{"x": [5]}})
            future = steps.submit({{"hold": 0}})
            threading.Timer(0.05, blocker.release).start()
            {waiting}
            print(future.result()["y"][0])
    """
    assert run_script(script) == "-5.0"
