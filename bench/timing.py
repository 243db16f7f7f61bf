"""What the benchmarks in Python share: their cases, their inputs and their clock."""

import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import ortlane
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]
Rival = Callable[[Feed], Any]

FEEDS = 16
SMALL_CASES = {
    "chess": (16, 112, 8, 8),
    "resnet": (1, 3, 224, 224),
    "minilm": (1, 32),
    "ocr": (1, 3, 48, 320),
}
# The models of `models.py large`.
FURTHER_CASES = {"chess_transformer": (16, 112, 8, 8), "bert": (1, 128)}
# Relative to an output's largest value. It covers float16, TF32 and the choice of convolution.
GPU_TOLERANCE = 2e-2


def make_input(port: ortlane.Port, shape: tuple[int, ...], random: np.random.Generator) -> Any:
    if port.name == "input_ids":
        return random.integers(1000, 20000, shape).astype(port.dtype)
    if port.dtype == np.int64:
        return np.full(shape, port.name == "attention_mask", np.int64)
    return random.uniform(-1, 1, shape).astype(port.dtype)


def make_feeds(model: ortlane.Model, shape: tuple[int, ...], count: int = FEEDS) -> list[Feed]:
    random = np.random.default_rng(0)
    return [
        {port.name: make_input(port, shape, random) for port in model.inputs} for _ in range(count)
    ]


def distance(got: list[Any], wanted: list[Any]) -> float:
    errors = [
        np.abs(a.astype(np.float32) - b).max() / max(float(np.abs(b).max()), 1e-6)
        for a, b in zip(got, wanted, strict=True)
    ]
    return float(np.max(errors))  # Unlike `max`, it passes a NaN on.


def has_best_tier(report: ortlane.Report) -> bool:
    """Whether each plan is compiled, or has a reason why it will not be."""
    return all(plan.tier == "compiled" or plan.not_compiled_reason for plan in report.plans)


def call_until_best_tier(call: Callable[[], object], sessions: Sequence[Any]) -> None:
    """For drop-in sessions, which have no `warm_up`."""
    deadline = time.monotonic() + 60
    while not all(has_best_tier(session.report()) for session in sessions):
        if time.monotonic() > deadline:
            raise SystemExit("A plan is still not compiled after a minute of calls.")
        call()


def repeat_until_compiled(model: ortlane.Model, run: Callable[[], object], seconds: float) -> None:
    """Until a round has no eager run and no plan is still to be compiled, or the time is up."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        before = model.stats()["eager_runs"]
        run()
        if any(plan.tier == "eager" for plan in model.report().plans):
            time.sleep(0.5)  # Eager calls would take cores and the GPU from the compiler.
        elif model.stats()["eager_runs"] == before:
            return
    print(f"Some calls are still eager after {seconds:g} s:\n{model.report()}", file=sys.stderr)


def plain_session(path: Path, device: str, allows_tf32: bool = True) -> Any:
    """For the answers that others are checked against, so with the quickest way to start."""
    settings = {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": int(allows_tf32)}
    provider = f"{device.upper()}ExecutionProvider"
    providers = [(provider, settings if device == "cuda" else {})]
    session = onnxruntime.InferenceSession(path, providers=providers, enable_fallback=0)
    if session.get_providers()[0] != provider:
        raise RuntimeError(f"{provider} did not load.")
    return session


def time_round(rival: Rival, feeds: list[Feed]) -> tuple[list[float], list[list[Any]]]:
    """Microseconds for each call, and the answers."""
    times, answers = [], []
    for feed in feeds:
        start = time.perf_counter_ns()
        answer = rival(feed)
        times.append((time.perf_counter_ns() - start) / 1000)
        answers.append(list(answer.values()) if isinstance(answer, dict) else answer)
    return times, answers
