"""Times text to speech, whose inner lengths depend on the data, beside plain ONNX Runtime.

Each model has a process of its own. All compile side by side, and are then timed one at a time.
The exit status is 1 if a model fails or an answer is wrong. A missed target is only printed.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import ortlane
from numpy.typing import NDArray
from tables import print_heading, print_row, verdict
from timing import GPU_TOLERANCE, Feed, distance, plain_session, time_round
from turns import Result, parser_for_models, time_each_model
from zoo.cases import CASES, make_calls


class Voice(NamedTuple):
    lengths: range  # Of the texts, in tokens.
    targets: dict[str, float]  # How many times as fast as plain, for each kind of text.
    # The inputs that switch its noise off. Without any, only the spectrum can be compared.
    without_noise: dict[str, tuple[float, ...]]
    # Its style for each length of text. With a random one, its output is no speech.
    styles_file: str = ""


VOICES = {
    "piper": Voice(range(49, 65), {"new": 30, "repeated": 15}, {"scales": (0, 1, 0)}),
    "kokoro": Voice(range(25, 33), {"new": 10, "repeated": 7}, {}, "kokoro_voice.bin"),
}
FRAME = 256
# A duration is rounded to whole frames, so a last bit can add one.
LENGTH_TOLERANCE = 0.02
LEAST_EQUAL_SHARE = 0.75


def make_texts(path: Path, lengths: list[int], count: int) -> list[list[Feed]]:
    """`count` rounds, each with a text of each length. No two texts are the same."""
    case = CASES[path.stem]
    longest = replace(case, sizes=dict.fromkeys(case.sizes, max(lengths)))
    calls = make_calls(longest, path, count * len(lengths))
    # One speaker says them all. Another style would also mean another pace.
    speaker = {name: x for name, x in calls[0].items() if x.dtype.kind == "f"}
    if file := VOICES[path.stem].styles_file:
        styles = np.fromfile(path.with_name(file), np.float32).reshape(-1, *speaker["style"].shape)
        speaker["style"] = styles[max(lengths)]

    def shortened(feed: Feed, length: int) -> Feed:
        tokens = {
            name: x[:, :length] for name, x in feed.items() if x.dtype.kind == "i" and x.ndim == 2
        }
        counts = {name: x * 0 + length for name, x in feed.items() if name.endswith("lengths")}
        return feed | tokens | counts | speaker

    return [[shortened(calls.pop(), length) for length in lengths] for _ in range(count)]


def repeat_until_compiled(model: ortlane.Model, feeds: list[Feed], seconds: float) -> None:
    """Until a plan for a range has served each piece that can have one, and no more are to come."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        before = model.stats()["graph_replays"]
        time_round(model.run, feeds)
        plans = model.report().plans
        pieces = {plan.inputs.partition(":")[0] for plan in plans}
        tiers = {plan.tier for plan in plans if ".." in plan.inputs}
        replays = model.stats()["graph_replays"] - before
        if tiers == {"compiled"} and replays == len(pieces) * len(feeds):
            return


def spectrum(wave: NDArray[Any]) -> NDArray[Any]:
    samples = wave.ravel()
    frames = samples[: samples.size // FRAME * FRAME].reshape(-1, FRAME) * np.hanning(FRAME)
    return np.asarray(np.abs(np.fft.rfft(frames)).mean(axis=0))


def compare(voice: Voice, got: list[list[Any]], wanted: list[list[Any]]) -> Result:
    pairs = [(ours[0], theirs[0]) for ours, theirs in zip(got, wanted, strict=True)]
    lengths = max(abs(ours.size / theirs.size - 1) for ours, theirs in pairs)
    # One frame more changes the rest of the speech, so only equally long answers can be compared.
    equal = [(ours, theirs) for ours, theirs in pairs if ours.size == theirs.size]
    if len(equal) < LEAST_EQUAL_SHARE * len(pairs):
        return {"error": f"only {len(equal)} of {len(pairs)} lengths are equal", "is_right": False}
    spectra = np.max([distance([spectrum(ours)], [spectrum(theirs)]) for ours, theirs in equal])
    is_right = lengths <= LENGTH_TOLERANCE and spectra <= GPU_TOLERANCE
    text = f"lengths {lengths:.1e}. In {len(equal)} of {len(pairs)} texts: spectra {spectra:.1e}"
    if voice.without_noise:
        samples = np.median([distance([ours], [theirs]) for ours, theirs in equal])
        is_right &= samples <= GPU_TOLERANCE
        text += f", samples {samples:.1e} in the median"
    return {"error": text, "is_right": bool(is_right)}


def prepare(name: str, arguments: argparse.Namespace) -> Callable[[], Result]:
    path, voice = arguments.folder / f"{name}.onnx", VOICES[name]
    lengths = list(voice.lengths)
    *earlier, new, checked = make_texts(path, lengths, 5)
    quiet = {name: np.array(values, np.float32) for name, values in voice.without_noise.items()}
    checked = [feed | quiet for feed in checked]
    texts = {"new": new, "repeated": make_texts(path, lengths[-1:] * len(lengths), 1)[0]}
    model = ortlane.Model(path, device=arguments.device)
    seen = [feed for feeds in (*earlier, checked) for feed in feeds]
    repeat_until_compiled(model, seen, arguments.compile_seconds)
    plain = partial(plain_session(path, arguments.device).run, None)
    answers = compare(voice, time_round(model.run, checked)[1], time_round(plain, checked)[1])

    def measure() -> Result:
        times = {
            kind: [statistics.mean(time_round(run, feeds)[0]) / 1000 for run in (plain, model.run)]
            for kind, feeds in texts.items()
        }
        plans = model.report().plans
        ranges = sum(plan.tier == "compiled" and ".." in plan.inputs for plan in plans)
        return {"times": times, "ranges": ranges, **answers}

    return measure


def print_titles() -> None:
    times = "Plain ms", "ortlane ms", "Ratio", "Target"
    print_heading("Model", "Length of text", *times, "Ranges compiled", "Errors")


def print_result(name: str, result: Result) -> bool:
    for kind, (theirs, ours) in result["times"].items():
        print_row(
            name,
            kind,
            f"{theirs:.1f}",
            f"{ours:.2f}",
            f"{theirs / ours:.1f}x",
            verdict(theirs / ours, VOICES[name].targets[kind]),
            result["ranges"],
            result["error"] + ("" if result["is_right"] else " WRONG"),
        )
    return bool(result["is_right"])


def main() -> int:
    folder = "holds NAME.onnx for each model, from zoo_exports.py"
    parser = parser_for_models(__doc__, folder, VOICES, compile_seconds=180)
    return time_each_model(parser.parse_args(), prepare, print_titles, print_result)


if __name__ == "__main__":
    sys.exit(main())
