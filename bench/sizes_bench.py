"""Times models whose sizes change at every call: decoders with a cache, texts and image widths.

Each model has a process of its own. All compile side by side, and are then timed one at a time.
The exit status is 1 if a model fails or an answer is wrong. A missed target is only printed.
"""

import argparse
import os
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
from turns import Result, measure_in_turn, take_turns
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


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="holds NAME.onnx for each model, from zoo_exports.py")
    add("--only", nargs="+", choices=TARGETS, default=list(TARGETS))
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu only checks the answers")
    add("--tokens", type=int, default=100, help="steps of each sequence")
    add("--rounds", type=int, default=5)
    add("--compile-seconds", type=float, default=90, help="the longest wait for the plans")
    add("--bandwidth", type=float, default=3350, help="of the GPU's memory, in GB/s")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="models that load at once")
    add("--child", choices=TARGETS, help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    if arguments.child:
        prepare = prepare_decoder if arguments.child in DECODERS else prepare_encoder
        measure_in_turn(prepare(arguments.folder / f"{arguments.child}.onnx", arguments))
        return 0
    commands = {name: [sys.executable, *sys.argv, "--child", name] for name in arguments.only}
    times = "Rival µs", "ortlane µs", "Ratio", "Target"
    print_heading("Model", "Rival", *times, "Error", "Ranges compiled", "Notes")
    are_right = True
    for name, result in take_turns(commands, arguments.jobs, arguments.compile_seconds + 180):
        if "failure" in result:
            print_row(name, f"FAILED: {result['failure']}")
            are_right = False
            continue
        (rival, target), ratio = TARGETS[name], result["theirs"] / result["ours"]
        is_right = result["error"] <= GPU_TOLERANCE
        are_right &= is_right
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
    return 0 if are_right else 1


if __name__ == "__main__":
    sys.exit(main())
