"""Times ortlane beside onnxruntime from Python, interleaved in one process.

Host arrays go in and come out. The values change with every call, and every answer is checked.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
import onnxruntime
import ortlane
from timing import (
    GPU_TOLERANCE,
    SMALL_CASES,
    Rival,
    call_until_best_tier,
    distance,
    make_feeds,
    time_round,
)

ONE_NODE = '<ir_version: 10, opset_import: ["" : 21]> g (float[8] x) => (float[8] y) {y = Neg(x)}'


@dataclass
class Case:
    name: str
    model: bytes | str
    shape: tuple[int, ...]
    device: str


def cases(device: str, models: Path | None) -> Iterator[Case]:
    yield Case("one-node", onnx.parser.parse_model(ONE_NODE).SerializeToString(), (8,), "cpu")
    if models is not None:
        for name, shape in SMALL_CASES.items():
            yield Case(name, str(models / f"{name}.onnx"), shape, device)


def measure(case: Case, seconds: float) -> dict[str, Any]:
    provider = "CPUExecutionProvider" if case.device == "cpu" else "CUDAExecutionProvider"
    # First, because it loads the CUDA libraries that pip installed, which onnxruntime needs too.
    model = ortlane.Model(case.model, device=case.device)
    plain = onnxruntime.InferenceSession(case.model, providers=[provider])
    drop_in = ortlane.InferenceSession(case.model, providers=[provider])
    if {plain.get_providers()[0], drop_in.get_providers()[0]} != {provider}:
        sys.exit(f"{case.name}: a session fell back from {provider}.")
    rivals: dict[str, Rival] = {
        "onnxruntime": lambda feed: plain.run(None, feed),
        "Model": lambda feed: model.run(feed),
        "InferenceSession": lambda feed: drop_in.run(None, feed),
    }
    feeds = make_feeds(model, case.shape)
    wanted = time_round(rivals["onnxruntime"], feeds)[1]
    model.warm_up(feeds[0])
    for rival in rivals.values():
        time_round(rival, feeds)
    call_until_best_tier(lambda: drop_in.run(None, feeds[0]), [drop_in])

    times: dict[str, list[float]] = {name: [] for name in rivals}
    worst, deadline = 0.0, time.monotonic() + seconds
    while not times["Model"] or time.monotonic() < deadline:
        for name, rival in rivals.items():
            taken, answers = time_round(rival, feeds)
            times[name] += taken
            error = float(np.max(list(map(distance, answers, wanted))))
            if not error <= (0 if case.device == "cpu" else GPU_TOLERANCE):
                sys.exit(f"{case.name}: an answer of {name} is off by {error:.3g}.")
            worst = max(worst, error)
    return {
        "case": case.name,
        "device": model.report().device_name,
        "median_us": {name: statistics.median(each) for name, each in times.items()},
        "graph_replays": model.stats()["graph_replays"],
        "error": worst,
        # What a stale answer would score. The check means little unless it is far above `error`.
        "error_if_stale": distance(wanted[0], wanted[1]),
    }


def describe(row: dict[str, Any]) -> str:
    plain = row["median_us"]["onnxruntime"]
    lines = [
        f"{row['case']} on {row['device']}: {row['graph_replays']} replays, "
        f"error {row['error']:.1e} ({row['error_if_stale']:.1e} if stale)"
    ]
    for name, median in row["median_us"].items():
        lines.append(
            f"  {name:<17}{median:9.1f} us {plain / median:6.2f}x {median - plain:+9.1f} us"
        )
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="for --models")
    parser.add_argument("--models", type=Path, help=f"a folder with {', '.join(SMALL_CASES)}.onnx")
    parser.add_argument("--seconds", type=float, default=2, help="for each case")
    parser.add_argument("--json", action="store_true", help="print one object a line")
    arguments = parser.parse_args()
    if arguments.device == "cuda" and arguments.models is None:
        parser.error("--device cuda needs --models")
    for case in cases(arguments.device, arguments.models):
        row = measure(case, arguments.seconds)
        print(json.dumps(row) if arguments.json else describe(row), flush=True)


if __name__ == "__main__":
    main()
