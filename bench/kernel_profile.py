"""Lists each model's kernels by kind, and its floor: the sum of those kernels' own times.

PyTorch's profiler sees every kernel of the process through CUPTI, those in our graphs too.
"""

import argparse
import re
import statistics
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import ortlane
import torch
from timing import FEEDS, FURTHER_CASES, SMALL_CASES, Feed, make_feeds, time_round

CASES = SMALL_CASES | FURTHER_CASES
# The first pattern that a kernel's name holds decides.
KINDS = {
    "copy": r"^Mem(cpy|set)",
    "our chains": r"ortlane_elementwise",
    "element-wise": r"ElementWise|Gelu|op_generic_tensor|BroadcastBias",
    "layout": r"ToN(hwc|chw)|[Tt]ranspose|[Cc]oncat|SplitKernel|Slice|Gather|Expand|[Pp]adding",
    "attention": r"[Aa]ttention|fmha|flash",
    "convolution": r"conv|fprop|winograd",
    "matrix product": r"gemm|gemv|nvjet|cutlass|splitK",
    "normalisation": r"[Nn]orm|[Ss]oftmax",
    "reduction": r"[Rr]educe|[Pp]ool",
}


class Kernel(NamedTuple):
    name: str
    microseconds: float

    @property
    def kind(self) -> str:
        return next((kind for kind, words in KINDS.items() if re.search(words, self.name)), "other")


def kernels_of(work: Callable[[], object]) -> list[Kernel]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        work()
    return [
        Kernel(event.name, event.time_range.elapsed_us())
        for event in profile.events()
        if event.device_type == torch.autograd.DeviceType.CUDA
    ]


def open_warm(name: str, arguments: argparse.Namespace) -> tuple[ortlane.Model, list[Feed]]:
    rewrites = {"all": False} if arguments.as_written else {}
    model = ortlane.Model(arguments.models / f"{name}.onnx", device="cuda", rewrites=rewrites)
    feeds = make_feeds(model, CASES[name])
    model.warm_up(feeds[0])
    return model, feeds


def median_call(model: ortlane.Model, feeds: list[Feed]) -> float:
    return statistics.median(time_round(model.run, [feed])[0][0] for feed in feeds * 10)


def describe(name: str, kernels: list[Kernel], call: float, by_name: bool) -> None:
    computing = [kernel for kernel in kernels if kernel.kind != "copy"]
    floor = sum(kernel.microseconds for kernel in computing) / FEEDS
    print(
        f"{name}: {len(computing) / FEEDS:.0f} kernels, a floor of {floor:.0f} µs, "
        f"and a call of {call:.0f} µs, which is {call / floor:.2f} times that"
    )
    groups: dict[str, list[float]] = defaultdict(list)
    for kernel in kernels:
        label = f"{kernel.kind}: {kernel.name[:110]}" if by_name else kernel.kind
        groups[label].append(kernel.microseconds)
    for label, times in sorted(groups.items(), key=lambda group: -sum(group[1])):
        print(f"  {len(times) / FEEDS:5.0f} {sum(times) / FEEDS:7.1f} µs  {label}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the folder that models.py has filled")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--as-written", action="store_true", help="switch the rewrites off")
    parser.add_argument("--names", action="store_true", help="list each kernel, not each kind")
    arguments = parser.parse_args()
    opened = {name: open_warm(name, arguments) for name in arguments.only}
    # All first, since each launch is slower once the profiler has started.
    calls = {name: median_call(*each) for name, each in opened.items()}
    for name, (model, feeds) in opened.items():
        kernels = kernels_of(partial(time_round, model.run, feeds))
        describe(name, kernels, calls[name], arguments.names)


if __name__ == "__main__":
    main()
