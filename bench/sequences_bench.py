"""Many sequences of a decoder at once: their speed, their memory, and one that outgrows a limit.

The part `speed` needs distilgpt2_step.onnx from zoo_exports.py. The others make their own model.
The part `memory` asks the driver through CuPy, so nothing else may be using the GPU.
The exit status is 1 if a part fails or an answer is wrong. A missed target is only printed.
"""

import argparse
import importlib
import statistics
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import models
import numpy as np
import onnxruntime
import ortlane
from decoders import KEPT_LOGITS, STATE, bind_by_hand
from tables import print_heading, print_row, verdict
from timing import GPU_TOLERANCE, Feed, distance, plain_session, repeat_until_compiled
from zoo.cases import CASES, make_calls

MIB = 1 << 20
SPEED_TARGET = 8
SHORTEST_CACHE, LONGEST_CACHE = 10, 200
TEXTS_OF_A_CALLER = 3
ALLOWED_GROWTH = 0.05
SMALL_STATE = {"past_*": "present_*"}
SMALL_TEXTS = 400
SMALL_CALLERS = 4


class Text(NamedTuple):
    """One sequence, with plain ONNX Runtime's logits for each of its steps."""

    start: Feed
    steps: list[Feed]
    logits: list[Any]


def describe_error(error: float) -> str:
    return f"{error:.1e}" + ("" if error <= GPU_TOLERANCE else " WRONG")


def make_callers(path: Path, arguments: argparse.Namespace) -> list[list[Text]]:
    """Each caller takes as many steps as the others, and starts new texts at times of its own."""
    sizes = {"sequence_length": 1, "past_sequence_length": 2 * LONGEST_CACHE}
    (call,) = make_calls(replace(CASES[path.stem], sizes=sizes), path, 1)
    caches = {name: x for name, x in call.items() if name.startswith("past")}
    plain, random = plain_session(path, arguments.device), np.random.default_rng(0)

    def make_text(count: int) -> Text:
        length = random.integers(SHORTEST_CACHE, LONGEST_CACHE - count + 1)
        first = random.integers(LONGEST_CACHE)
        start = {name: x[:, :, first : first + length].copy() for name, x in caches.items()}
        steps = [
            {
                "input_ids": random.integers(1000, 9000, (1, 1)),
                "attention_mask": np.ones((1, position + 1), np.int64),
                "position_ids": np.full((1, 1), position, np.int64),
            }
            for position in range(length, length + count)
        ]
        run = bind_by_hand(plain, arguments.device, start)
        return Text(start, steps, [run(step).copy() for step in steps])

    def make_caller() -> list[Text]:
        cuts = random.choice(np.arange(1, arguments.tokens), TEXTS_OF_A_CALLER - 1, replace=False)
        return [make_text(count) for count in np.diff([0, *sorted(cuts), arguments.tokens])]

    return [make_caller() for _ in range(arguments.sequences)]


class Caller:
    """Its texts' first caches are on the device already, as they are after their prompts."""

    def __init__(self, model: ortlane.Model, texts: list[Text]) -> None:
        self._texts = [(model.sequence(text.start), text.steps) for text in texts]
        self.wanted = [logits for text in texts for logits in text.logits]

    def steps(self) -> Iterator[tuple[ortlane.Sequence, Feed]]:
        for prompted, steps in self._texts:
            with prompted.fork() as sequence:
                for step in steps:
                    yield sequence, step

    def run(self, kept: int | None) -> list[Any]:
        return [keep(sequence.run(step), kept) for sequence, step in self.steps()]


def keep(results: dict[str, Any], kept: int | None) -> Any:
    return results["logits"][..., :kept].copy()


# Takes how many of each step's logits to keep, and gives each caller's.
Way = Callable[[list[Caller], int | None], list[list[Any]]]


def in_turn(callers: list[Caller], kept: int | None) -> list[list[Any]]:
    return [caller.run(kept) for caller in callers]


def by_submit(callers: list[Caller], kept: int | None) -> list[list[Any]]:
    """A sequence's next step is submitted as soon as its last result has been taken."""
    logits: list[list[Any]] = [[] for _ in callers]
    waiting: deque[tuple[Any, list[Any], Any]] = deque(
        (caller.steps(), own, None) for caller, own in zip(callers, logits, strict=True)
    )
    while waiting:
        steps, own, future = waiting.popleft()
        if future is not None:
            own.append(keep(future.result(), kept))
        for sequence, step in islice(steps, 1):
            waiting.append((steps, own, sequence.submit(step)))
    return logits


def on_threads(callers: list[Caller], kept: int | None) -> list[list[Any]]:
    with ThreadPoolExecutor(len(callers)) as pool:
        return list(pool.map(lambda caller: caller.run(kept), callers))


def time_way(way: Way, callers: list[Caller], rounds: int) -> tuple[float, float]:
    """Tokens a second, and the largest error. A first round checks all the logits, untimed."""
    rates, errors = [], []
    for kept in [None, *[KEPT_LOGITS] * rounds]:
        start = time.perf_counter()
        logits = way(callers, kept)
        rates.append(sum(map(len, logits)) / (time.perf_counter() - start))
        errors += [
            distance(got, [each[..., :kept] for each in caller.wanted])
            for got, caller in zip(logits, callers, strict=True)
        ]
    return statistics.median(rates[1:]), float(np.max(errors))


def speed(arguments: argparse.Namespace) -> bool:
    path, count = arguments.folder / "distilgpt2_step.onnx", arguments.sequences
    texts = make_callers(path, arguments)
    load = partial(ortlane.Model, path, device=arguments.device, state=STATE)
    alone, shared = load(), load(max_batch=arguments.max_batch)
    cases: list[tuple[str, ortlane.Model, Way]] = [
        ("One at a time, without max_batch", alone, in_turn),
        (f"{count}, submitted by one thread", shared, by_submit),
        (f"{count}, each run by a thread", shared, on_threads),
    ]
    callers = {model: [Caller(model, each) for each in texts] for model in (alone, shared)}

    def warm_up(model: ortlane.Model) -> None:
        ways = [way for _, own, way in cases if own is model]
        repeat_until_compiled(
            model,
            lambda: [way(callers[model], KEPT_LOGITS) for way in ways],
            arguments.compile_seconds,
        )

    with alone, shared:
        with ThreadPoolExecutor() as pool:
            list(pool.map(warm_up, callers))
        figures = "Tokens a second", "Ratio", "Target", "Error", "Steps in a run", "Eager runs"
        print_heading("Sequences", *figures, "Notes")
        rates, errors = [], []
        for title, model, way in cases:
            before = model.stats()
            rate, error = time_way(way, callers[model], arguments.rounds)
            rates.append(rate)
            errors.append(error)
            added = {name: model.stats()[name] - before[name] for name in ("batches", "eager_runs")}
            steps = (arguments.rounds + 1) * count * arguments.tokens
            print_row(
                title,
                f"{rate:.0f}",
                f"{rate / rates[0]:.2f}x",
                verdict(rate / rates[0], SPEED_TARGET if model is shared else 0),
                describe_error(error),
                f"{steps / added['batches']:.1f}",
                added["eager_runs"],
                "; ".join(dict.fromkeys(each.reason for each in model.report().fallbacks)),
            )
    return bool(np.max(errors) <= GPU_TOLERANCE)


class SmallDecoder:
    """A generated decoder, and texts of 1 to 12 steps from caches of 2 to 300 tokens."""

    LAYERS, HEADS, WIDTH, FRAMES = 2, 4, 256, 8

    def __init__(self, count: int) -> None:
        self.source = models.decoder(self.LAYERS, self.HEADS, self.WIDTH).SerializeToString()
        self._plain = onnxruntime.InferenceSession(self.source)
        self._random = np.random.default_rng(0)
        self._caches = [port.name for port in self._plain.get_inputs() if "past" in port.name]
        self.token_bytes = len(self._caches) * self.WIDTH * 4
        self.texts = [
            self.make_text(*self._random.integers((2, 1), (301, 13))) for _ in range(count)
        ]

    def make_text(self, length: int, count: int) -> Text:
        shape = 1, self.HEADS, length, self.WIDTH // self.HEADS
        start = {name: self._random.standard_normal(shape, np.float32) for name in self._caches}
        start["encoded"] = self._random.standard_normal((1, self.FRAMES, self.WIDTH), np.float32)
        steps = [{"token": token} for token in self._random.integers(1000, size=(count, 1, 1))]
        text, feed = Text(start, steps, []), dict(start)
        for step in steps:
            logits, *caches = self._plain.run(None, feed | step)
            feed.update(zip(self._caches, caches, strict=True))
            text.logits.append(logits)
        return text

    def serve(self, model: ortlane.Model, count: int) -> float:
        """Runs that many sequences on several threads, and returns their largest error."""

        def run(text: Text) -> float:
            with model.sequence(text.start) as sequence:
                return distance([sequence.run(step)["logits"] for step in text.steps], text.logits)

        chosen = [self.texts[index] for index in self._random.integers(len(self.texts), size=count)]
        with ThreadPoolExecutor(SMALL_CALLERS) as pool:
            return float(np.max(list(pool.map(run, chosen))))


def memory(arguments: argparse.Namespace) -> bool:
    total = arguments.memory_sequences
    counts = total // 10, total // 2, total
    decoder = SmallDecoder(min(SMALL_TEXTS, total))
    with ortlane.Model(decoder.source, device=arguments.device, state=SMALL_STATE) as model:
        meters: dict[str, Callable[[], float]] = {
            "`device_bytes`": lambda: model.stats()["device_bytes"] / MIB
        }
        if arguments.device == "cuda":
            meters["The driver's figure"] = importlib.import_module("gpu_memory").gpu_mib
        warm_up = partial(decoder.serve, model, len(decoder.texts))
        repeat_until_compiled(model, warm_up, arguments.compile_seconds)
        errors, readings = [], []
        for count in np.diff([0, *counts]):
            errors.append(decoder.serve(model, count))
            readings.append([meter() for meter in meters.values()])
        stats = model.stats()
    print_heading("Memory", *(f"After {count} sequences" for count in counts), "Target")
    for name, *mib in zip(meters, *readings, strict=True):
        outcome = "met" if mib[-1] <= mib[0] * (1 + ALLOWED_GROWTH) else "MISSED"
        print_row(
            name, *(f"{each:.1f} MiB" for each in mib), f"within {ALLOWED_GROWTH:.0%} {outcome}"
        )
    error = float(np.max(errors))
    replays = f"{stats['graph_replays']} of {stats['batches']} steps were replayed"
    print(f"\nThe largest error is {describe_error(error)}, and {replays}.")
    return error <= GPU_TOLERANCE


def outgrow(model: ortlane.Model, text: Text, rows: int) -> tuple[ortlane.Sequence, list[Any]]:
    """Steps `rows` copies of `text` as one sequence until memory runs out. Gives a row's logits."""
    sequence = model.sequence({name: x.repeat(rows, 0) for name, x in text.start.items()})
    logits = []
    for step in text.steps:
        try:
            logits.append(
                sequence.run({"token": step["token"].repeat(rows, 0)})["logits"][-1:].copy()
            )
        except ortlane.Error as failure:
            if failure.code != "out_of_memory":
                raise
            return sequence, logits
    raise SystemExit("A sequence has grown past the memory limit.")


def limit(arguments: argparse.Namespace) -> bool:
    """A failure of any other sequence fails the part."""
    decoder, allowed = SmallDecoder(40), arguments.limit_mib * MIB
    large = decoder.make_text(0, 256)
    rows = allowed // (len(large.steps) * decoder.token_bytes) + 1
    options = {"device": arguments.device, "state": SMALL_STATE, "memory_limit": allowed}
    with ortlane.Model(decoder.source, **options) as model, ThreadPoolExecutor(1) as pool:
        serve = partial(decoder.serve, model, len(decoder.texts))
        errors = [serve()]
        growing = pool.submit(outgrow, model, large, rows)
        while not growing.done():
            errors.append(serve())
        sequence, logits = growing.result()
        with sequence:
            errors.append(serve())
            kept = sequence.state()["past_key_0"].shape[2]
        errors.append(serve())
        peak = model.stats()["peak_device_bytes"] / MIB
    others, own = float(np.max(errors)), distance(logits, large.logits[: len(logits)])
    state_mib = kept * rows * decoder.token_bytes / MIB
    print(
        f"Under a limit of {arguments.limit_mib} MiB, a sequence of {rows} rows ran out of memory",
        f"after {len(logits)} steps, with an error of {describe_error(own)}.",
        f"It kept {kept} tokens, or {state_mib:.0f} MiB. The model's peak was {peak:.0f} MiB.",
        f"Before, beside and after it, {len(errors) * len(decoder.texts)} other sequences ran",
        f"with an error of {describe_error(others)}.",
    )
    return kept == len(logits) and bool(np.max([own, others]) <= GPU_TOLERANCE)


PARTS = {"speed": speed, "memory": memory, "limit": limit}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="holds distilgpt2_step.onnx")
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu only checks the answers")
    add("--sequences", type=int, default=32, help="that run at once")
    add("--max-batch", type=int, default=32, help="0 steps each sequence by itself")
    add("--tokens", type=int, default=64, help="steps of each of them in a round")
    add("--rounds", type=int, default=3)
    add("--compile-seconds", type=float, default=60, help="the longest wait for a part's plans")
    add("--memory-sequences", type=int, default=10_000)
    add("--limit-mib", type=int, default=512)
    arguments = parser.parse_args()
    if arguments.device == "cuda":
        onnxruntime.preload_dlls()
    are_right = True
    for name in arguments.parts:
        try:
            are_right &= PARTS[name](arguments)
        except ortlane.Error as failure:
            print(f"The part {name} FAILED: {failure}")
            are_right = False
        print(flush=True)
    return 0 if are_right else 1


if __name__ == "__main__":
    sys.exit(main())
