"""Times the way from a model's file to full speed, as one caller of `run` sees it.

Each start is in a new process, which has already run a tiny convolution, so that CUDA and its
libraries are loaded. A model starts with `compile=False` and an empty cache, then with the defaults
and an empty cache, and then with the cache that this left.
Each figure is the median of several starts.
"""

import argparse
import itertools
import multiprocessing
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx.parser
import ortlane
from tables import print_heading, print_row
from timing import (
    FURTHER_CASES,
    GPU_TOLERANCE,
    SMALL_CASES,
    distance,
    has_best_tier,
    make_feeds,
    plain_session,
    time_round,
)

CASES = SMALL_CASES | FURTHER_CASES
WAYS = "compile=False", "empty cache", "warm"
# The most seconds to full speed on 16 cores, with an empty cache and with a warm one.
TARGETS = {"resnet": (10, 1)}
# How much longer than without the compiler counts as no longer, since single calls vary.
NOISE = 1.1
TINY = """<ir_version: 9, opset_import: ["": 17]>
    tiny (float[1, 8, 8, 8] x) => (float[1, 1, 8, 8] y) {
        mean = GlobalAveragePool(x)  flat = Conv(x, mean)  y = MatMul(flat, flat)
    }"""


class Start(NamedTuple):
    first_answer_seconds: float  # From the start of the load, as is the next.
    full_speed_seconds: float | None  # None if the time ran out.
    slowest_later_call_ms: float  # Of the calls after the first.
    median_call_us: float  # On the way to full speed.
    steady_call_us: float
    tier: str
    right: bool


def measure(name: str, cache: str, compiles: bool, arguments: argparse.Namespace) -> Start:
    path, device = arguments.models / f"{name}.onnx", arguments.device
    tiny = onnx.parser.parse_model(TINY).SerializeToString()
    with ortlane.Model(tiny, device=device, cache_dir=cache, compile=False) as starter:
        starter.run({"x": np.ones((1, 8, 8, 8), np.float32)})

    began = time.perf_counter()
    model = ortlane.Model(path, device=device, cache_dir=cache, compile=compiles)
    loaded = time.perf_counter()
    feeds = make_feeds(model, CASES[name], 3)
    began += time.perf_counter() - loaded  # Making the inputs does not count.
    times, first_answers = time_round(model.run, feeds[:1])
    first_answer, full_speed = time.perf_counter() - began, None
    for feed in itertools.cycle(feeds):
        times += time_round(model.run, [feed])[0]
        elapsed, report = time.perf_counter() - began, model.report()
        if report.plans and (not compiles or has_best_tier(report)):
            full_speed = elapsed
        if full_speed is not None or elapsed > arguments.timeout:
            break
    steady, answers = time_round(model.run, feeds * 10)

    plain = plain_session(path, device)
    wanted = [plain.run(None, feed) for feed in feeds]
    errors = [distance(first_answers[0], wanted[0]), *map(distance, answers, wanted * 10)]
    return Start(
        first_answer,
        full_speed,
        max(times[1:] + steady) / 1000,
        statistics.median(times),
        statistics.median(steady),
        ", ".join(f"{plan.tier} {plan.not_compiled_reason}".strip() for plan in report.plans),
        all(error <= GPU_TOLERANCE for error in errors),
    )


def start_anew(name: str, cache: str, compiles: bool, arguments: argparse.Namespace) -> Start:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, name, cache, compiles, arguments).result()


def median_start(starts: tuple[Start, ...]) -> Start:
    """Has no time to full speed, and the wrong tier or answers, if any of the starts has."""
    reached = [each.full_speed_seconds for each in starts if each.full_speed_seconds is not None]
    return Start(
        statistics.median(each.first_answer_seconds for each in starts),
        statistics.median(reached) if len(reached) == len(starts) else None,
        statistics.median(each.slowest_later_call_ms for each in starts),
        statistics.median(each.median_call_us for each in starts),
        statistics.median(each.steady_call_us for each in starts),
        "; ".join(sorted({each.tier for each in starts})),
        all(each.right for each in starts),
    )


def start_each_way(name: str, arguments: argparse.Namespace) -> list[Start]:
    """In the order of `WAYS`."""
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        return [start_anew(name, cache, cache == other, arguments) for cache in (one, other, other)]


def print_start(name: str, label: str, start: Start) -> None:
    print_row(
        name,
        label,
        f"{start.first_answer_seconds:.2f}",
        "not reached" if start.full_speed_seconds is None else f"{start.full_speed_seconds:.2f}",
        f"{start.slowest_later_call_ms:.1f}",
        f"{start.median_call_us:.0f}",
        f"{start.steady_call_us:.0f}",
        (start.tier or "eager") + ("" if start.right else ". WRONG ANSWERS"),
    )


def targets_of(name: str, off: Start, empty: Start, warm: Start) -> dict[str, bool]:
    met = {
        "the first answer is no later than without the compiler": (
            empty.first_answer_seconds <= NOISE * off.first_answer_seconds
        ),
        "no call is slower than the slowest without the compiler": (
            empty.slowest_later_call_ms <= NOISE * off.slowest_later_call_ms
        ),
    }
    starts = {"an empty": empty, "a warm": warm}
    for (cache, start), most in zip(starts.items(), TARGETS.get(name, ()), strict=False):
        in_time = start.full_speed_seconds is not None and start.full_speed_seconds <= most
        met[f"compiled within {most} s with {cache} cache"] = in_time and start.tier == "compiled"
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", type=Path, help="the folder that models.py has filled")
    add("--only", nargs="+", choices=CASES, default=list(CASES))
    add("--rounds", type=int, default=3, help="how often each start is repeated")
    add("--timeout", type=float, default=40, help="seconds to wait for full speed")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu only checks the answers")
    arguments = parser.parse_args()
    calls = "Slowest later call ms", "Median call until then µs", "Median call after µs"
    print_heading("Model", "Start", "First answer s", "Full speed s", *calls, "Tier")
    verdicts, right = [], True
    for name in arguments.only:
        rounds = [start_each_way(name, arguments) for _ in range(arguments.rounds)]
        starts = list(map(median_start, zip(*rounds, strict=True)))
        for label, start in zip(WAYS, starts, strict=True):
            print_start(name, label, start)
        right &= all(start.right for start in starts)
        for target, met in targets_of(name, *starts).items():
            verdicts.append(f"{name}: {target}: {'met' if met else 'MISSED'}")
    print("", *verdicts, sep="\n")
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
