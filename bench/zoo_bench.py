"""Times plain ONNX Runtime, the expert and ortlane on the models that zoo_exports.py makes.

Each model has a process of its own. All load and compile side by side, and are then timed one at a
time. The exit status is 1 if a model fails or an answer is wrong. A missed target is only printed.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from tables import print_heading, print_row, verdict
from turns import Result, take_turns
from zoo.cases import CASES, CHOICES, GROUPS, chosen_models, make_calls

CALLS = 3
BUILD = Path(os.environ.get("ORTLANE_BUILD", Path(__file__).parents[1] / "build/release"))


def command_for(name: str, scratch: Path, arguments: argparse.Namespace) -> list[object]:
    path = arguments.folder / f"{name}.onnx"
    files = [scratch / f"{name}-{number}.npz" for number in range(CALLS)]
    for file, inputs in zip(files, make_calls(CASES[name], path, CALLS), strict=True):
        np.savez(file, allow_pickle=False, **inputs)
    options = [f"device={arguments.device}", *arguments.option]
    return [BUILD / "bin/zoo_case", path, arguments.seconds, *files, *options]


def is_right(name: str, result: Result) -> bool:
    if "failure" in result:
        return False
    return CASES[name].is_unchecked or bool(result["timings"]["ortlane"]["correct"])


def ratio_to(rival: str, name: str, result: Result) -> float | None:
    """None unless both have run, and ortlane's answers are right."""
    if not is_right(name, result) or rival not in result["timings"]:
        return None
    return float(result["timings"][rival]["median_us"] / result["timings"]["ortlane"]["median_us"])


def print_model(name: str, result: Result) -> None:
    if "failure" in result:
        print_row(name, "FAILED")
        return
    timings, plans = result["timings"], result["report"]["plans"]
    times = [
        f"{timings[who]['median_us']:.0f}" if who in timings else ""
        for who in ("plain", "expert", "ortlane")
    ]
    ratios = [ratio_to(rival, name, result) for rival in ("plain", "expert")]
    # JSON has no infinity, which is the error of a wrong shape or a NaN.
    error = f"{np.inf if result['error'] is None else result['error']:.1e}"
    error = "unchecked" if CASES[name].is_unchecked else error
    print_row(
        name,
        *times,
        *(f"{ratio:.2f}x" if ratio else "" for ratio in ratios),
        error if is_right(name, result) else f"{error} WRONG",
        ", ".join(plan["tier"] for plan in plans) or "eager",
        ", ".join(str(plan["kernels"]) for plan in plans),
        ", ".join(str(len(plan["runtime_nodes"])) for plan in plans),
        f"{result['warm_up_seconds']:.1f}",
    )


def notes_on(name: str, result: Result) -> list[str]:
    if "failure" in result:
        return [result["failure"]]
    notes = [*result["notes"], *(each["reason"] for each in result["report"]["fallbacks"])]
    for plan in result["report"]["plans"]:
        notes.append(plan["not_compiled_reason"])
        reasons = {node["reason"]: node["subject"] for node in reversed(plan["runtime_nodes"])}
        notes += [f"ONNX Runtime runs {node}: {reason}" for reason, node in reasons.items()]
    for rival, timing in result["timings"].items():
        if rival != "ortlane" and not timing["correct"] and not CASES[name].is_unchecked:
            notes.append(f"The answers of {rival} differ from plain's first ones.")
    if (target := CASES[name].target_to_plain) and (ratio := ratio_to("plain", name, result)):
        notes.append(f"{ratio:.2f}x plain. Target {verdict(ratio, target)}")
    return list(dict.fromkeys(filter(None, notes)))


def print_groups(results: dict[str, Result]) -> None:
    for title, group in GROUPS.items():
        ratios = {
            name: ratio
            for name in group.models
            if name in results and (ratio := ratio_to("expert", name, results[name]))
        }
        if not ratios:
            continue
        mean, least = statistics.geometric_mean(ratios.values()), min(ratios.values())
        worst = min(ratios, key=ratios.__getitem__)
        line = f"{title}, {len(ratios)} of {len(group.models)} models, to the expert: "
        line += f"{mean:.2f}x in the geometric mean, and {least:.2f}x at least ({worst})."
        if group.mean_target and len(ratios) == len(group.models):
            line += f" Targets {verdict(mean, group.mean_target)}"
            line += f" and {verdict(least, group.least_target)}"
        print(line)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="holds NAME.onnx for each model")
    add("--only", nargs="+", choices=CHOICES, default=["all"], help="models or groups")
    add("--device", choices=["cuda", "cpu"], default="cuda")
    add("--seconds", type=float, default=0.25, help="for each contender on each model")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="models that load at once")
    add("--timeout", type=float, default=180, help="seconds for a model to load, and to be timed")
    add("--option", action="append", default=[], metavar="NAME=VALUE", help="one of ortlane's")
    add("--out", type=Path, help="a JSON file for the results, with each model's report")
    arguments = parser.parse_args()
    arguments.only = chosen_models(arguments.only)
    for name in arguments.only:
        if not (arguments.folder / f"{name}.onnx").exists():
            parser.error(f"{arguments.folder} has no {name}.onnx. zoo_exports.py makes it.")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    results: dict[str, Result] = {}
    with tempfile.TemporaryDirectory() as scratch:
        commands = {name: command_for(name, Path(scratch), arguments) for name in arguments.only}
        for name, result in take_turns(commands, arguments.jobs, arguments.timeout):
            if not results:
                times = "plain µs", "expert µs", "ortlane µs", "To plain", "To expert"
                plan = "Tier", "Kernels", "ONNX Runtime's nodes", "Warm-up s"
                print_heading("Model", *times, "Error", *plan)
            results[name] = result
            if arguments.out:
                arguments.out.write_text(json.dumps(results, indent=1))
            print_model(name, result)
    print()
    for name, result in results.items():
        for note in notes_on(name, result):
            print(f"{name}: {note}")
    print_groups(results)
    return 0 if all(is_right(name, result) for name, result in results.items()) else 1


if __name__ == "__main__":
    sys.exit(main())
