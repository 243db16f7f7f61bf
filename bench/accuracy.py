"""Measures the errors of plain ONNX Runtime and of compiled plans against float64.

An error is the norm of an output's differences over the norm of its values. The exit status is 1
if a model fails, its plan is not compiled, its error is over twice plain's, or a ranking differs.
"""

import argparse
import json
import math
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

# Before NumPy loads: each process would start a thread for every core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "2")

import numpy as np
import ortlane
from float64_reference import float64_reference
from rankings import RANKERS, swapped_pairs
from tables import print_heading, print_row
from timing import FURTHER_CASES, SMALL_CASES, Feed, make_feeds, plain_session
from zoo.cases import CASES, CHOICES, make_calls

Answers = list[list[Any]]
Row = dict[str, Any]

MOST_TO_PLAIN = 2
# The ratio of two errors is noisy where they are taken over few values.
ENOUGH_VALUES = 256
MOST_CALLS = 16
BENCHMARKS = SMALL_CASES | FURTHER_CASES
MODELS = {"benchmarks": list(BENCHMARKS), **{name: [name] for name in BENCHMARKS}, **CHOICES}


def errors(answers: Answers, exact: Answers) -> list[float]:
    """For each output, over all calls."""
    return [
        float(np.linalg.norm(np.subtract(got, wanted)) / np.linalg.norm(wanted))
        for got, wanted in zip(zip(*answers, strict=True), zip(*exact, strict=True), strict=True)
    ]


def compare(plain: Answers, ours: Answers, exact: Answers) -> Row:
    """The output with the largest ratio of our error to plain's. A NaN counts as the largest."""
    theirs, own = errors(plain, exact), errors(ours, exact)
    ratios = np.divide(own, np.maximum(theirs, np.finfo(float).tiny))
    worst = np.argmax(ratios)
    faults = [] if ratios[worst] <= MOST_TO_PLAIN else [f"over {MOST_TO_PLAIN}x plain's error"]
    return {"plain": theirs[worst], "ours": own[worst], "ratio": ratios[worst], "faults": faults}


def compare_rankings(path: Path, feeds: list[Feed], *answers: Answers) -> Row:
    """Two scores tie if plain's largest error, made in both, could swap them.

    That error is also taken on the CPU, because in a quantised model it is a matter of chance.
    """
    on_cpu = plain_session(path, "cpu")
    plain, ours, exact, other = (
        np.concatenate(list(map(RANKERS[path.stem].score, feeds, each)))
        for each in (*answers, [on_cpu.run(None, feed) for feed in feeds])
    )
    tie = 2 * float(np.abs(np.stack([plain, other]) - exact).max())
    return {
        "pairs": len(exact) * math.comb(exact.shape[1], 2),
        "plain_swaps": swapped_pairs(plain, exact),
        "our_swaps": swapped_pairs(ours, exact),
        "tie": tie,
        "beyond_ties": swapped_pairs(ours, exact, tie),
    }


def generate_feeds(path: Path, model: ortlane.Model) -> list[Feed]:
    if path.stem in BENCHMARKS:
        feeds = make_feeds(model, BENCHMARKS[path.stem], MOST_CALLS)
    else:
        feeds = make_calls(CASES[path.stem], path, MOST_CALLS)
    # One value that rounds the other way can decide the error of a quantised model's call.
    if path.stem.endswith(("_int8", "_qdq")):
        return feeds
    fewest = min(output.size for output in model.run(feeds[0]).values())
    return feeds[: math.ceil(ENOUGH_VALUES / fewest)]


def run_compiled(model: ortlane.Model, feeds: list[Feed]) -> tuple[Answers, str]:
    """The answers, and why they are not a compiled plan's, if they are not."""
    model.warm_up(feeds[0])
    replays = model.stats()["graph_replays"]
    answers = [list(model.run(feed).values()) for feed in feeds]
    report = model.report()
    if model.stats()["graph_replays"] - replays != len(feeds):
        return answers, ": ".join(["not replayed", *(each.reason for each in report.fallbacks)])
    (plan,) = report.plans
    return answers, "" if plan.tier == "compiled" else f"not compiled: {plan.not_compiled_reason}"


def measure(path: Path, arguments: argparse.Namespace) -> list[Row]:
    """A row for each precision. The reference is computed while the first plan compiles."""
    rows: list[Row] = []
    with ThreadPoolExecutor(1) as background:
        for precision in arguments.precisions:
            with ortlane.Model(
                path, device=arguments.device, precision=precision, lanes=1
            ) as model:
                if not rows:
                    feeds = (
                        RANKERS[path.stem].make_feeds(path.parent)
                        if arguments.sentences
                        else generate_feeds(path, model)
                    )
                    exact = background.submit(evaluate_exactly, path, feeds)
                ours, why_not = run_compiled(model, feeds)
            session = plain_session(path, arguments.device, allows_tf32=precision != "fp32")
            answers = [session.run(None, feed) for feed in feeds], ours, exact.result()
            row = {"precision": precision, **compare(*answers)}
            row["faults"] += [why_not] if why_not else []
            if arguments.sentences:
                row |= compare_rankings(path, feeds, *answers)
                row["faults"] += ["the rankings differ"] if row["beyond_ties"] else []
            rows.append(row)
    return rows


def evaluate_exactly(path: Path, feeds: list[Feed]) -> Answers:
    return list(map(float64_reference(path), feeds))


def measure_apart(path: Path, arguments: argparse.Namespace) -> list[Row]:
    """In a process of its own, so that a CUDA fault fails only this model."""
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(measure, path, arguments).result()
    except Exception as failure:
        return [{"faults": [f"{type(failure).__name__}: {' '.join(str(failure).split())}"]}]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folders", nargs="+", type=Path, help="the first that has NAME.onnx supplies a model")
    add("--only", nargs="+", choices=MODELS, help="models or groups")
    add("--sentences", action="store_true", help="rank real text; it needs the real weights")
    add("--precisions", nargs="+", choices=["auto", "fp32"], default=["auto", "fp32"])
    add("--device", choices=["cuda", "cpu"], default="cuda")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="models at once")
    add("--out", type=Path, help="a JSON file for the results")
    arguments = parser.parse_args()
    usual = RANKERS if arguments.sentences else ["benchmarks", "convolutional", "encoders"]
    arguments.paths = []
    for name in dict.fromkeys(name for word in arguments.only or usual for name in MODELS[word]):
        if arguments.sentences and name not in RANKERS:
            parser.error(f"--sentences takes {', '.join(RANKERS)}, and not {name}.")
        found = [path for each in arguments.folders if (path := each / f"{name}.onnx").exists()]
        if not found:
            parser.error(f"No folder has {name}.onnx. models.py and zoo_exports.py make them.")
        arguments.paths.append(found[0])
    return arguments


def main() -> int:
    arguments = parse_arguments()
    columns = {
        "Precision": "{precision}",
        "Plain's error": "{plain:.2e}",
        "ortlane's error": "{ours:.2e}",
        "Ratio": "{ratio:.2f}",
    }
    if arguments.sentences:
        columns |= {
            "Pairs": "{pairs}",
            "Swapped by plain": "{plain_swaps}",
            "By ortlane": "{our_swaps}",
            "A tie": "{tie:.1e}",
            "Swapped beyond ties": "{beyond_ties}",
        }
    print_heading("Model", *columns, "Faults")
    results: dict[str, list[Row]] = {}
    with ThreadPoolExecutor(arguments.jobs) as pool:
        names = {pool.submit(measure_apart, path, arguments): path.stem for path in arguments.paths}
        for finished in as_completed(names):
            results[names[finished]] = finished.result()
            for row in finished.result():
                cells = (cell.format(**row) if "ratio" in row else "" for cell in columns.values())
                print_row(names[finished], *cells, "; ".join(row["faults"]))
            if arguments.out:
                arguments.out.write_text(json.dumps(results, indent=1))
    return 1 if any(row["faults"] for rows in results.values() for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
