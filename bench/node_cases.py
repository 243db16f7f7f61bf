"""Runs the `onnx` package's backend node cases through ortlane, beside plain ONNX Runtime.

Each case runs eight times with changing values: through an `ortlane.Model` that is warmed up to
its best tier, and through `ortlane.InferenceSession`, which captures it on the way. The exit status
is 1 if an answer differed or ortlane crashed.
"""

from __future__ import annotations

import argparse
import functools
import json
import os
import re
import sys
import time
from pathlib import Path
from typing import Any

# Before NumPy loads: each worker would start a thread for every core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from node_suite.cases import load_cases, load_folder
from node_suite.results import Result, faults_of_ours, summarize
from node_suite.workers import Pool, make_checker

SAVE_SECONDS = 5
LISTED = 30


def shard(text: str) -> slice:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError("must be I/N, with I from 1 to N")
    return slice(int(match[1]) - 1, None, int(match[2]))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--folder", type=Path, help="its .onnx files are the cases, with generated inputs")
    add("--model-only", action="store_true", help="leave out ortlane.InferenceSession")
    add("--device", choices=["cpu", "cuda"], default="cuda")
    add("--jobs", type=int, default=1, help="worker processes")
    add("--seconds", type=float, default=float("inf"), help="stop then, start-up included")
    add("--case-seconds", type=float, default=30, help="a case that takes longer has hung")
    add("--shard", type=shard, default=slice(None), metavar="I/N", help="from 1/N to N/N")
    add("--match", type=re.compile, default="", metavar="REGEX", help="only cases so named")
    add("--out", type=Path, help="a JSON file, rewritten as results come")
    arguments = parser.parse_args()
    if arguments.jobs < 1:
        parser.error("--jobs must be 1 or more")
    if arguments.folder and not any(arguments.folder.glob("*.onnx")):
        parser.error(f"{arguments.folder} has no .onnx file")
    return arguments


def save(summary: dict[str, Any], out: Path | None) -> None:
    if out is not None:
        draft = out.with_name(out.name + ".part")
        draft.write_text(json.dumps(summary, indent=1))
        draft.replace(out)


def show(summary: dict[str, Any]) -> None:
    for tier, reasons in summary["reasons"].items():
        for reason, count in list(reasons.items())[:LISTED]:
            print(f"{tier.replace('_', ' ')} {count:5}  {reason[:120]}")
    for outcome in "rounding", "plains_fault", "differed", "crashed":
        for name, detail in list(summary[outcome].items())[:LISTED]:
            print(f"{outcome} {name}: {detail[:200]}")
    if summary["stock_passes"]:
        print(f"Plain ONNX Runtime gives the published outputs in {summary['stock_passes']} cases.")
    print(counts_line(summary))


def counts_line(summary: dict[str, Any]) -> str:
    counts = (f"{count} {name.replace('_', ' ')}" for name, count in summary["counts"].items())
    return f"{summary['seconds']:.0f} s: {', '.join(counts)}"


def main() -> int:
    start = time.monotonic()
    arguments = parse_arguments()
    results: list[Result] = []
    make = functools.partial(make_checker, drop_in=not arguments.model_only)
    with Pool(arguments.device, arguments.jobs, make) as pool:
        cases = load_folder(arguments.folder) if arguments.folder else load_cases()
        cases = [case for case in cases if arguments.match.search(case.name)][arguments.shard]

        def checkpoint() -> dict[str, Any]:
            head = {"device": arguments.device, "seconds": round(time.monotonic() - start, 1)}
            summary = head | summarize(results, len(cases))
            save(summary, arguments.out)
            return summary

        saved = checkpoint()["seconds"]
        try:
            for result in pool.run(cases, start + arguments.seconds, arguments.case_seconds):
                results.append(result)
                if time.monotonic() - start > saved + SAVE_SECONDS:
                    summary = checkpoint()
                    saved = summary["seconds"]
                    print(counts_line(summary), file=sys.stderr, flush=True)
        finally:
            show(checkpoint())
    return 1 if faults_of_ours(results) else 0


if __name__ == "__main__":
    sys.exit(main())
