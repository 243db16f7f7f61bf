"""Times models whose sizes change at every call: decoders with a cache, texts and image widths.

Each model has a process of its own. All compile side by side, and are then timed one at a time.
The exit status is 1 if a model fails or an answer is wrong. A missed target is only printed.
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import ortlane
from decoders import DECODERS, Decoding
from tables import print_heading, print_row, verdict
from timing import (
    GPU_TOLERANCE,
    Feed,
    Rival,
    distance,
    plain_session,
    repeat_until_compiled,
    time_round,
)
from turns import Result, parser_for_models, time_each_model
from zoo.cases import CASES, make_calls

# For each model: the rival, and how many times as fast ortlane should be.
TARGETS = {
    **dict.fromkeys(DECODERS, ("plain, bound by hand", 5.0)),
    "minilm": ("plain", 5.0),
    "ocr_rec": ("ortlane, warmed up at each width", 1 / 1.5),
}


def prepare_decoder(path: Path, arguments: argparse.Namespace) -> Callable[[], Result]:
    decoding = Decoding(path, arguments.device, arguments.tokens)
    repeat_until_compiled(decoding.model, decoding.with_ortlane, arguments.compile_seconds)

    def measure() -> Result:
        rounds = [(decoding.by_hand(), decoding.with_ortlane()) for _ in range(arguments.rounds)]
        checked = [*rounds, (decoding.by_hand(None), decoding.with_ortlane(None))]
        error = max(distance(got, wanted) for (_, wanted), (_, got) in checked)
        theirs, ours = (statistics.median(each[who][0] for each in rounds) for who in (0, 1))
        floor = decoding.weight_bytes() / arguments.bandwidth / 1000
        note = f"{ours / floor:.1f}x the {floor:.0f} µs of reading its weights once"
        return result_of(decoding.model, theirs, ours, error, note)

    return measure


def feeds_at(path: Path, sizes: range) -> list[Feed]:
    case = CASES[path.stem]
    cases = (
        replace(case, shapes={"x": (1, 3, 48, size)})
        if path.stem == "ocr_rec"
        else replace(case, sizes={"sequence_length": size})
        for size in sizes
    )
    return [make_calls(each, path, 1)[0] for each in cases]


def warmed_up(path: Path, device: str, feeds: list[Feed]) -> Rival:
    model = ortlane.Model(path, device=device, lanes=1)
    for feed in feeds:
        model.warm_up(feed)
    return model.run


def prepare_encoder(path: Path, arguments: argparse.Namespace) -> Callable[[], Result]:
    """The sizes that are timed lie between those that have led to the plans."""
    is_image = path.stem == "ocr_rec"
    seen, unseen = (
        (range(264, 513, 8), range(268, 513, 64))
        if is_image
        else (range(8, 129, 2), range(9, 128, 2))
    )
    model = ortlane.Model(path, device=arguments.device)
    earlier, feeds = feeds_at(path, seen), feeds_at(path, unseen)
    repeat_until_compiled(model, lambda: time_round(model.run, earlier), arguments.compile_seconds)
    plain = plain_session(path, arguments.device)
    wanted = [plain.run(None, feed) for feed in feeds]
    rival = warmed_up(path, arguments.device, feeds) if is_image else partial(plain.run, None)

    def measure() -> Result:
        theirs = min(statistics.mean(time_round(rival, feeds)[0]) for _ in range(arguments.rounds))
        time_round(model.run, earlier)
        times, answers = time_round(model.run, feeds)
        error = max(map(distance, answers, wanted))
        return result_of(
            model, theirs, statistics.mean(times), error, "each size for the first time"
        )

    return measure


def result_of(model: ortlane.Model, theirs: float, ours: float, error: float, note: str) -> Result:
    report = model.report()
    ranges = sum(plan.tier == "compiled" and ".." in plan.inputs for plan in report.plans)
    notes = dict.fromkeys([note, *(each.reason for each in report.fallbacks)])
    return {"theirs": theirs, "ours": ours, "error": error, "ranges": ranges, "notes": list(notes)}


def prepare(name: str, arguments: argparse.Namespace) -> Callable[[], Result]:
    prepare_model = prepare_decoder if name in DECODERS else prepare_encoder
    return prepare_model(arguments.folder / f"{name}.onnx", arguments)


def print_titles() -> None:
    times = "Rival µs", "ortlane µs", "Ratio", "Target"
    print_heading("Model", "Rival", *times, "Error", "Ranges compiled", "Notes")


def print_result(name: str, result: Result) -> bool:
    (rival, target), ratio = TARGETS[name], result["theirs"] / result["ours"]
    is_right: bool = result["error"] <= GPU_TOLERANCE
    print_row(
        name,
        rival,
        f"{result['theirs']:.0f}",
        f"{result['ours']:.0f}",
        f"{ratio:.2f}x",
        verdict(ratio, round(target, 2)),
        f"{result['error']:.1e}" + ("" if is_right else " WRONG"),
        result["ranges"],
        "; ".join(result["notes"]),
    )
    return is_right


def main() -> int:
    folder = "holds NAME.onnx for each model, from zoo_exports.py"
    parser = parser_for_models(__doc__, folder, TARGETS, compile_seconds=90)
    add = parser.add_argument
    add("--tokens", type=int, default=100, help="steps of each sequence")
    add("--rounds", type=int, default=5)
    add("--bandwidth", type=float, default=3350, help="of the GPU's memory, in GB/s")
    return time_each_model(parser.parse_args(), prepare, print_titles, print_result)


if __name__ == "__main__":
    sys.exit(main())
