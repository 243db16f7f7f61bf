import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType
from typing import Any

import numpy as np
import ortlane
import pytest
from python_support import (
    AFFINE,
    HELD,
    Blocker,
    assert_affine,
    assert_same,
    build,
    fails,
    free_run,
    identity,
    on_cpu,
    oracle,
    rows,
)


def test_no_later_call_changes_a_result(affine: ortlane.Model, random: np.random.Generator) -> None:
    inputs = [rows(random) for _ in range(20)]
    results = [affine.run({"x": x}) for x in inputs]
    for x, result in zip(inputs, results, strict=True):
        assert_affine(result, x)


def test_results_are_writable_and_outlive_their_model(random: np.random.Generator) -> None:
    model, x = on_cpu(build(AFFINE)), rows(random, 50_000)
    results = model.run({"x": x})
    model.close()
    with fails("closed"):
        model.run({"x": x})
    assert model.stats()["eager_runs"] == 1
    del model
    gc.collect()
    assert_affine(results, x)
    results["y"][:] = 1
    assert results["y"].sum() == x.size


def test_a_result_shares_memory_with_neither_an_input_nor_a_weight() -> None:
    model = on_cpu(
        build("""(float[2] x) => (float[2] x, float[2] y, float[2] w, float[2] c)
                 <float[2] w = {5, 6}> { y = Identity(x)  c = Neg(w) }""")
    )
    for value in range(3):
        x = np.full(2, value, "f")
        results = model.run({"x": x})
        assert [each.tolist() for each in results.values()] == [[value] * 2] * 2 + [
            [5, 6],
            [-5, -6],
        ]
        for result in results.values():
            assert not np.shares_memory(result, x)
            result[:] = -1


def test_temporary_inputs_stay_apart() -> None:
    names = [f"x{index}" for index in range(7)]
    ports = ", ".join(f"float[1000] {name}" for name in names)
    model = on_cpu(build(f"({ports}) => (float[1000] y) {{ y = Sum({', '.join(names)}) }}"))
    future = model.submit({name: np.full(2000, 2**i, "f")[::2] for i, name in enumerate(names)})
    gc.collect()
    result = model.run({name: [3**i] * 1000 for i, name in enumerate(names)})
    assert set(future.result()["y"]) == {127}
    assert set(result["y"]) == {1093}


def test_outputs_come_in_the_order_asked(
    affine: ortlane.Model, random: np.random.Generator
) -> None:
    x = rows(random)
    wanted = oracle(build(AFFINE), {"x": x})
    for names in (["z", "y"], ("z",)):
        results = affine.run(MappingProxyType({"x": x}), outputs=names)
        assert_same(results, {name: wanted[name] for name in names})


def test_into_fills_and_returns_the_callers_buffer(
    affine: ortlane.Model, random: np.random.Generator
) -> None:
    buffer = np.empty((3, 4), "f")
    for call in (affine.run, lambda inputs, into: affine.submit(inputs, into=into).result()):
        x = rows(random)
        results = call({"x": x}, into={"y": buffer})
        assert results["y"] is buffer
        assert_affine(results, x)


@pytest.mark.parametrize(
    ("buffer", "reason"),
    [
        (np.empty((4, 3), "f").T, "contiguous"),
        (np.empty((3, 4), ">f"), "byte order"),
        (np.frombuffer(bytes(48), "f").reshape(3, 4), "read-only"),
        (np.empty((3, 4), "d"), "float64"),
        (np.empty((2, 4), "f"), r"\[3,4\]"),
        (np.empty((3, 4), object), "in place"),
        ([[0.0] * 4] * 3, "list"),
    ],
)
def test_a_buffer_that_cannot_be_filled_is_refused(
    affine: ortlane.Model, buffer: object, reason: str
) -> None:
    with fails("invalid_argument", reason):
        affine.run({"x": np.ones((3, 4), "f")}, into={"y": buffer})


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"inputs": {}}, '"x" is missing'),
        ({"inputs": {"w": [1.0]}}, 'no input "w"'),
        ({"inputs": {"x": None}}, '"x" must be float32'),
        ({"inputs": {0: np.ones(1)}}, "must be a str"),
        ({"inputs": [np.ones(1)]}, "must be a dict"),
        ({"inputs": {"x": np.ones((1, 5), "f")}}, "Axis 1"),
        ({"outputs": ["w"]}, 'no output "w"'),
        ({"outputs": "y"}, "list of names"),
        ({"timeout": float("nan")}, "timeout"),
        ({"when_full": "drop"}, "when_full"),
        ({"stream": "default"}, "stream"),
        ({"stream": -1}, "stream"),
    ],
    ids=str,
)
def test_a_wrong_call_fails_alone(
    affine: ortlane.Model, random: np.random.Generator, arguments: dict[str, Any], reason: str
) -> None:
    x = rows(random)
    for call in (affine.run, affine.submit):
        with fails("invalid_argument", reason):
            call(**{"inputs": {"x": x}, **arguments})
    assert_affine(affine.run({"x": x}, timeout=float("inf")), x)


def test_a_run_lets_go_of_its_buffer(affine: ortlane.Model, random: np.random.Generator) -> None:
    buffer = np.empty((3, 4), "f")
    alive = weakref.ref(buffer)
    affine.run({"x": rows(random)}, into={"y": buffer})
    del buffer
    assert alive() is None


def test_code_for_a_gpu_runs_on_the_cpu(affine: ortlane.Model, random: np.random.Generator) -> None:
    x = rows(random)
    assert_affine(affine.run({"x": x}, keep_on_device=True, stream=0), x)


def test_any_thread_may_call() -> None:
    model = on_cpu(identity("int64"))

    def echo(value: int) -> int:
        return int(model.run({"x": np.full(value % 7 + 1, value)})["y"][-1])

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(echo, range(2000))) == list(range(2000))


def test_a_run_releases_the_gil() -> None:
    hold, started = np.array(1, np.int32), np.zeros(1, "f")

    def release_once_started() -> None:
        while started[0] == 0:
            pass
        hold[...] = 0

    threading.Thread(target=release_once_started, daemon=True).start()
    results = on_cpu(build(HELD)).run({"x": [2], "hold": hold}, into={"y": started})
    assert results["z"] == [-2]


def test_a_run_that_cannot_start_in_time_fails(blocker: Blocker) -> None:
    with fails("timeout"):
        blocker.model.run(free_run(2), timeout=0.01)


def test_warm_up_takes_shapes_or_examples(affine: ortlane.Model) -> None:
    affine.warm_up({"x": (2, 4)})
    affine.warm_up({"x": np.ones((3, 4), "f")}, outputs=["z"])
    assert affine.stats()["requests"] == 0
    for inputs, reason in (
        (None, "Give its shape"),
        ({"x": (2, 5)}, "Axis 1"),
        ({"x": (2.5, 4)}, "tuple of integers"),
        ({"x": np.ones((2, 4))}, "float64"),
    ):
        with fails("invalid_argument", reason):
            affine.warm_up(inputs)


def test_stats_and_report_tell_what_happened(
    affine: ortlane.Model, random: np.random.Generator
) -> None:
    affine.run({"x": rows(random)})
    with fails("invalid_argument"):
        affine.run({})
    stats, report = affine.stats(), affine.report()
    assert (stats["requests"], stats["failed_requests"], stats["eager_runs"]) == (2, 1, 1)
    assert (report.device, report.plans, report.stats) == ("cpu", [], stats)
    assert f"ONNX Runtime {report.runtime_version}" in str(report)


def test_trim_gives_memory_back(affine: ortlane.Model, random: np.random.Generator) -> None:
    affine.run({"x": rows(random, 1_000_000)}, outputs=["z"])
    before = affine.stats()["device_bytes"]
    affine.trim(plans=True)
    assert affine.stats()["device_bytes"] < before
