"""Times ortlane beside a tuned torch.compile, from Python.

Each case has a process of its own, which torch_case.py describes. All compile side by side, and
are then timed one at a time. The exit status is 1 if a case fails or an answer is wrong.
"""

import argparse
import os
import sys
from pathlib import Path
from typing import NamedTuple

from tables import print_heading, print_row, verdict
from timing import FURTHER_CASES, SMALL_CASES
from turns import Result, take_turns

TARGET = 1.3


class Case(NamedTuple):
    model: str
    shape: tuple[int, ...]


CASES = {name: Case(name, shape) for name, shape in (SMALL_CASES | FURTHER_CASES).items()}
CASES["chess_256"] = Case("chess", (256, 112, 8, 8))
WITH_TARGET = ["chess", "chess_256", "resnet", "minilm", "bert", "chess_transformer"]


def print_case(name: str, result: Result) -> None:
    if "failure" in result:
        print_row(name, f"FAILED. {result['failure']}")
        return
    theirs, ours = result["torch.compile"], result["ortlane"]
    ratio = theirs["p50"] / ours["p50"]
    print_row(
        name,
        *(f"{side['p50']:.0f} / {side['p99']:.0f}" for side in (theirs, ours)),
        f"{ratio:.2f}x",
        verdict(ratio, TARGET if name in WITH_TARGET else 0),
        result["tier"],
        *(f"{side['warm_up']:.1f}" for side in (theirs, ours)),
        result["fused_attentions"],
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", type=Path, help="the folder that models.py has filled")
    add("--only", nargs="+", choices=CASES, default=WITH_TARGET)
    add("--seconds", type=float, default=1, help="for each case")
    add("--timeout", type=float, default=300, help="seconds for a case to compile, and to be timed")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu only checks the answers")
    arguments = parser.parse_args()
    # Or each process would start a compiling process for every core.
    share = max(2, len(os.sched_getaffinity(0)) // len(arguments.only))
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(share))
    program = [sys.executable, Path(__file__).with_name("torch_case.py")]
    commands = {
        name: [
            *program,
            arguments.models / f"{CASES[name].model}.onnx",
            arguments.device,
            arguments.seconds,
            *CASES[name].shape,
        ]
        for name in arguments.only
    }
    results = dict(take_turns(commands, len(commands), arguments.timeout))
    times = "torch.compile p50 / p99 µs", "ortlane", "Ratio", "Target", "Tier"
    print_heading("Case", *times, "torch's warm-up s", "ortlane's", "Attentions that torch fused")
    for name, result in results.items():
        print_case(name, result)
    return int(any("failure" in result for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
