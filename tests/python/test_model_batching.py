import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any

import numpy as np
import ortlane
import pytest
from python_support import (
    AFFINE,
    PATIENCE_SECONDS,
    assert_affine,
    assert_same,
    build,
    on_cpu,
    oracle,
    rows,
)


@pytest.mark.parametrize("delay", [PATIENCE_SECONDS, timedelta(seconds=PATIENCE_SECONDS)])
def test_threads_share_a_batch(random: np.random.Generator, delay: Any) -> None:
    model = on_cpu(build(AFFINE), max_batch=8, max_delay=delay, buckets=[2, 8])
    inputs = [rows(random, 1) for _ in range(8)]
    with ThreadPoolExecutor(8) as callers:
        results = list(callers.map(lambda x: model.run({"x": x}), inputs))
    for result, x in zip(results, inputs, strict=True):
        assert_affine(result, x)
    axes = {"x": 0, "y": 0, "z": 0}
    assert model.report().batching == ortlane.BatchingReport(8, {2: 0, 8: 1}, axes)
    assert (model.stats()["batched_rows"], model.stats()["padding_rows"]) == (8, 0)


def test_a_detectors_backbone_is_batched_although_its_nms_is_not(random):
    backbone = build(
        "(float[n, 6, 4] x) => (float[n, 6, 4] boxes, float[n, 1, 6] scores)"
        "<int64[1] last = {2}> { boxes = Abs(x)  s = ReduceMax(x, last)"
        "  scores = Transpose<perm = [0, 2, 1]>(s) }"
    )
    nms = build(
        "(float[n, 6, 4] boxes, float[n, 1, 6] scores) => (int64[k, 3] kept)"
        "<int64[1] most = {3}> { kept = NonMaxSuppression(boxes, scores, most) }"
    )
    models = [on_cpu(backbone), on_cpu(nms)]
    detector = ortlane.Pipeline(models, max_batch=12, max_delay=PATIENCE_SECONDS, idle_release=60)
    frames = [random.normal(size=(1, 6, 4)).astype("f") for _ in range(12)]
    for future, x in [(detector.submit({"x": x}), x) for x in frames]:
        assert_same(future.result(), oracle(nms, oracle(backbone, {"x": x})))
    report = detector.report()
    assert report.batching.buckets == {12: 1}
    assert "NonMaxSuppression" in report.notices[0]
    with pytest.raises(ortlane.Error, match="NonMaxSuppression"):
        on_cpu(nms, max_batch=12)
    assert on_cpu(nms, max_batch=12, when_unbatchable="run_alone").report().batching.max_batch == 0


def test_tasks_share_a_batch(random: np.random.Generator) -> None:
    model = on_cpu(build(AFFINE), max_batch=6, max_delay=PATIENCE_SECONDS)
    inputs = [rows(random, count) for count in (1, 3, 2)]

    async def run_all() -> list[Any]:
        return await asyncio.gather(*(model.run_async({"x": x}) for x in inputs))

    for result, x in zip(asyncio.run(run_all()), inputs, strict=True):
        assert_affine(result, x)
    assert model.stats()["batches"] == 1


def test_a_fixed_batch_is_open_and_takes_any_rows(random: np.random.Generator) -> None:
    model = on_cpu(build(AFFINE.replace("[n,", "[2,")), max_batch=2)
    assert not any(isinstance(port.shape[0], int) for port in model.inputs + model.outputs)
    for count in (1, 5):
        x = rows(random, count)
        assert_affine(model.run({"x": x}), x)


def test_rows_that_mix_are_refused_unless_the_caller_knows_better(
    random: np.random.Generator,
) -> None:
    mixing = build("(float[n, 4] x) => (float[n, 4] y) { y = Softmax<axis = 0>(x) }")
    with pytest.raises(ortlane.Error, match="Softmax"):
        on_cpu(mixing, max_batch=4)
    inputs = {"x": rows(random, 4)}
    model = on_cpu(mixing, max_batch=4, assume_independent_rows=True)
    assert_same(model.run(inputs), oracle(mixing, inputs))


def test_axes_can_be_stated(random: np.random.Generator) -> None:
    scale = build("(float[4, n] x, float[4, 1] k) => (float[4, n] y) { y = Mul(x, k) }")
    model = on_cpu(scale, max_batch=2, batch_axis={"x": 1, "k": None})
    assert model.report().batching.axes == {"x": 1, "y": 1}
    inputs = {"x": rows(random, 5).T.copy(), "k": rows(random, 1).T.copy()}
    assert_same(model.run(inputs), oracle(scale, inputs))


def test_padding_has_the_stated_value_and_is_trimmed() -> None:
    graph = build("""(float[n, length] x) => (float[n, length] y, float[n, 1] top)
        <int64[1] axes = {1}> { y = Neg(x)  top = ReduceMax(x, axes) }""")
    inputs = {"x": np.array([[-3, -1, -2]], "f")}
    model = on_cpu(graph, pad={"length": (4, 8)}, pad_values={"x": -np.inf})
    assert_same(model.run(inputs), oracle(graph, inputs))
    zeros = on_cpu(graph, pad={"length": np.array([4, 8])}, assume_exact_padding=True)
    assert zeros.run(inputs)["top"] == 0
