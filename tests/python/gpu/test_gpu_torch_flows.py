"""PyTorch's tensors through batches, pipelines and sequences."""

from typing import Any

import numpy as np
import ortlane
import pytest
from gpu_support import downloaded, late_copy, whole_rows
from python_models import DOUBLE, RECURRENT, SQUARE, STATE, PlainLoop, double_and_square
from python_support import AFFINE, assert_affine, assert_same, build

ROUNDS = 4


@pytest.fixture(params=["no stream", "a stream"])
def stream(torch: Any, request: pytest.FixtureRequest) -> Any:
    """`stream=` for the calls. The test's own tensors are made on a side stream either way."""
    with torch.cuda.stream(torch.cuda.Stream()):
        yield torch.cuda.current_stream() if request.param == "a stream" else None


def on_gpu(graph: str, **options: Any) -> ortlane.Model:
    return ortlane.Model(build(graph), device="cuda", graphs="warmed", **options)


def test_device_and_host_rows_are_batched(
    torch: Any, stream: Any, random: np.random.Generator
) -> None:
    with on_gpu(AFFINE, max_batch=8, max_delay=0.05) as model:
        model.warm_up({"x": (1, 4)})
        for _ in range(ROUNDS):
            a, b, c = (whole_rows(random, count) for count in (1, 2, 19))
            z = torch.empty(19, 4, device="cuda")
            first = model.submit({"x": late_copy(torch, a)}, keep_on_device=True, stream=stream)
            second = model.submit({"x": b})
            split = model.run({"x": late_copy(torch, c)}, into={"z": z}, stream=stream)
            assert_affine(downloaded(first.result()), a)
            assert_affine(second.result(), b)
            assert_affine({"y": split["y"], "z": z.cpu().numpy()}, c)
        assert model.stats()["graph_replays"] > 0


def test_nothing_of_a_pipeline_visits_the_host(
    torch: Any, stream: Any, random: np.random.Generator
) -> None:
    with ortlane.Pipeline([on_gpu(DOUBLE), on_gpu(SQUARE)], graphs="warmed") as both:
        both.warm_up({"x": (3, 4)}, outputs=["z", "y"])
        for _ in range(ROUNDS):
            x = whole_rows(random)
            inputs = {"x": late_copy(torch, x)}
            results = both.run(inputs, outputs=["z", "y"], keep_on_device=True, stream=stream)
            seen = {name: torch.from_dlpack(each).cpu().numpy() for name, each in results.items()}
            assert_same(seen, double_and_square(x) | {"y": x + x})
        stats = both.stats()
    assert (stats["bytes_uploaded"], stats["bytes_downloaded"]) == (0, 0)
    assert stats["graph_replays"] == ROUNDS


@pytest.mark.parametrize("max_batch", [0, 4])
def test_a_sequence_starts_from_and_steps_on_device_tensors(
    torch: Any, stream: Any, random: np.random.Generator, max_batch: int
) -> None:
    with on_gpu(RECURRENT, state=STATE, max_batch=max_batch) as model:
        model.warm_up({"x": whole_rows(random, 1)})
        start = whole_rows(random, 1)[None]
        given = late_copy(torch, start)
        steps, loop = model.sequence({"h": given}), PlainLoop(start)
        given.zero_()  # It has been read.
        for _ in range(ROUNDS):
            a, b, y = whole_rows(random, 1), whole_rows(random, 1), torch.empty(1, 4, device="cuda")
            first = steps.submit({"x": late_copy(torch, a)}, keep_on_device=True, stream=stream)
            steps.run({"x": late_copy(torch, b)}, into={"y": y}, stream=stream)
            assert_same(downloaded(first.result()), loop.step(a))
            assert_same({"y": y.cpu().numpy()}, loop.step(b))
        assert_same(steps.state(), {"h": loop.h})


def test_many_sequences_step_on_one_device_tensor(
    torch: Any, stream: Any, random: np.random.Generator
) -> None:
    with on_gpu(RECURRENT, state=STATE, max_batch=4) as model:
        model.warm_up({"x": whole_rows(random, 1)})
        sequences, loops = [model.sequence() for _ in range(7)], [PlainLoop() for _ in range(7)]
        for _ in range(ROUNDS):
            x = whole_rows(random, 7)
            inputs = {"x": late_copy(torch, x)}
            results = model.run_sequences(sequences, inputs, keep_on_device=True, stream=stream)
            wanted = [loop.step(row[None])["y"] for loop, row in zip(loops, x, strict=True)]
            assert_same(torch.from_dlpack(results["y"]).cpu().numpy(), np.concatenate(wanted))
        assert model.stats()["bytes_downloaded"] == 0


def test_a_buffer_is_pinned(torch: Any, random: np.random.Generator) -> None:
    with on_gpu(AFFINE) as model:
        x = model.buffer((3, 4))
        x[:] = whole_rows(random)
        assert_affine(model.run({"x": x}, into={"y": model.buffer((3, 4))}), x)
        torch.cuda.init()  # Until then PyTorch calls nothing pinned.
        assert torch.from_numpy(x).is_pinned()
