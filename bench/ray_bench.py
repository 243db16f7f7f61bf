"""Rows a second of a Predictor in Ray Data, beside the same Predictor in a plain loop.

The job is minilm on one thread of the CPU. The rivals take turns, and every row is checked.
Each is timed from the start of its second batch until the last result has reached the caller.
"""

import argparse
import statistics
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import local_ray
import numpy as np
import onnxruntime
from numpy.typing import NDArray
from ortlane.ray import Predictor

Columns = dict[str, NDArray[Any]]

TOKENS = 64
BATCH_ROWS = 32
OUTPUT = "last_hidden_state"
OPTIONS: dict[str, Any] = {"device": "cpu", "threads": 1}


class Stamped(Predictor):
    """Says when each batch began, on a clock that all processes share."""

    def __call__(self, batch: Mapping[str, NDArray[Any]]) -> Columns:
        began = np.full(len(batch["row"]), time.monotonic())
        return {**super().__call__(batch), "began": began}


def make_batches(count: int, seed: int) -> list[Columns]:
    ids = np.random.default_rng(seed).integers(1000, 30000, (count, BATCH_ROWS, TOKENS))
    return [
        {
            "row": np.arange(BATCH_ROWS) + index * BATCH_ROWS,
            "input_ids": own,
            "attention_mask": np.ones_like(own),
            "token_type_ids": np.zeros_like(own),
        }
        for index, own in enumerate(ids)
    ]


def through_ray(model: Path, batches: list[Columns]) -> Iterator[Columns]:
    import ray.data

    blocks = [ray.data.block.BlockAccessor.batch_to_block(batch) for batch in batches]
    job = ray.data.from_blocks(blocks).map_batches(
        Stamped,
        fn_constructor_args=[model],
        fn_constructor_kwargs=OPTIONS,
        batch_size=BATCH_ROWS,
        compute=ray.data.ActorPoolStrategy(size=1),
    )
    yield from job.iter_batches(batch_size=None)


def collect(results: Iterable[Columns]) -> tuple[NDArray[Any], float, float]:
    """The answers in order, the seconds before the second batch, and the rows a second after."""
    start = time.monotonic()
    parts = [(part, time.monotonic()) for part in results]
    end = parts[-1][1]
    rows, began, answers = (
        np.concatenate([part[name] for part, _ in parts]) for name in ("row", "began", OUTPUT)
    )
    np.testing.assert_array_equal(np.sort(rows), np.arange(len(rows)))
    warm = np.unique(began)[1]
    return answers[np.argsort(rows)], warm - start, np.sum(began >= warm) / (end - warm)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="minilm.onnx")
    parser.add_argument("--seconds", type=float, default=10, help="of work in each turn")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    local_ray.isolate()

    model = arguments.model.resolve()
    alone = Stamped(model, **OPTIONS)
    trials = make_batches(2, 0)
    trial = trials[0]
    feed = {port.name: trial[port.name] for port in alone.model.inputs}
    plain = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    np.testing.assert_allclose(alone(trial)[OUTPUT], plain.run([OUTPUT], feed)[0], atol=1e-4)
    count = max(3, round(arguments.seconds * collect(map(alone, trials))[2] / BATCH_ROWS))

    shares = []
    with local_ray.cluster(cpus=2):
        for turn in range(arguments.rounds):
            batches = make_batches(count, turn + 1)
            wanted, _, without = collect(map(alone, batches))
            got, start_up, within = collect(through_ray(model, batches))
            np.testing.assert_allclose(got, wanted, atol=1e-4)
            shares.append(within / without)
            print(
                f"{len(got)} rows: {without:.1f} a second without Ray, and {within:.1f} in it, "
                f"after {start_up:.1f} s for the worker's start and first batch"
            )
    print(f"Predictor reaches {statistics.median(shares):.0%} of the rows a second without Ray.")


if __name__ == "__main__":
    main()
