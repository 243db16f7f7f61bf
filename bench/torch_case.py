"""One case's process of torch_bench.py. Usage: torch_case.py MODEL DEVICE SECONDS SIZE...

Host arrays go in and come out. PyTorch has channels last, frozen weights, CUDA graphs, pinned
buffers each way, cuDNN's benchmark mode, and TF32 as ONNX Runtime has. Every answer is checked
against plain ONNX Runtime's.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import ortlane
import torch
import torch._inductor.config
from as_torch import as_torch
from timing import GPU_TOLERANCE, Feed, Rival, distance, make_feeds, plain_session, time_round
from turns import Result, measure_in_turn

# torch.compile compiles in its first call, and records its CUDA graph in its second or third.
CALLS_TO_WARM = 4


def host_to_host(net: Callable[..., Any], example: Feed, device: str) -> Rival:
    def staging(like: Any) -> Any:
        return torch.empty(like.shape, dtype=like.dtype, pin_memory=device == "cuda")

    uploads = [staging(torch.from_numpy(array)) for array in example.values()]
    # These are not marked as static addresses, because freezing would take them for constants.
    inputs = [tensor.to(device) for tensor in uploads]
    downloads: list[Any] = []

    def run(feed: Feed) -> list[Any]:
        for upload, tensor, array in zip(uploads, inputs, feed.values(), strict=True):
            np.copyto(upload.numpy(), array)
            tensor.copy_(upload, non_blocking=True)
        outputs = net(*inputs)
        if not downloads:
            downloads.extend(map(staging, outputs))
        for download, output in zip(downloads, outputs, strict=True):
            download.copy_(output, non_blocking=True)
        if device == "cuda":
            torch.cuda.current_stream().synchronize()
        return [download.numpy().copy() for download in downloads]

    return run


def tuned_torch(path: Path, example: Feed, device: str) -> Rival:
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.benchmark = True
    torch._inductor.config.freezing = True
    net = as_torch(path, {name: array.shape for name, array in example.items()}, device)
    how = {"mode": "reduce-overhead"} if device == "cuda" else {"backend": "eager"}
    return host_to_host(torch.compile(net, fullgraph=True, **how), example, device)


def seconds_for(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


def main(path: Path, device: str, seconds: float, shape: tuple[int, ...]) -> None:
    model = ortlane.Model(path, device=device)
    feeds = make_feeds(model, shape)
    plain = plain_session(path, device)
    wanted = time_round(lambda feed: plain.run(None, feed), feeds)[1]
    theirs = tuned_torch(path, feeds[0], device)
    rivals: dict[str, Rival] = {"torch.compile": theirs, "ortlane": model.run}
    warm_up = {
        "ortlane": seconds_for(lambda: model.warm_up(feeds[0])),
        "torch.compile": seconds_for(lambda: time_round(theirs, feeds[:CALLS_TO_WARM])),
    }

    def measure() -> Result:
        times: dict[str, list[float]] = {label: [] for label in rivals}
        deadline = time.monotonic() + seconds
        while not times["ortlane"] or time.monotonic() < deadline:
            for label, rival in rivals.items():
                taken, answers = time_round(rival, feeds)
                times[label] += taken
                error = float(np.max(list(map(distance, answers, wanted))))
                if not error <= GPU_TOLERANCE:
                    return {"failure": f"An answer of {label} is off by {error:.3g}."}
        result: Result = {
            "tier": ", ".join(plan.tier for plan in model.report().plans) or "eager",
            "fused_attentions": torch._dynamo.utils.counters["inductor"]["fuse_attention"],
        }
        for label, taken in times.items():
            p50, p99 = np.percentile(taken, [50, 99])
            result[label] = {"p50": p50, "p99": p99, "warm_up": warm_up[label]}
        return result

    measure_in_turn(measure)


if __name__ == "__main__":
    with torch.no_grad():
        main(Path(sys.argv[1]), sys.argv[2], float(sys.argv[3]), tuple(map(int, sys.argv[4:])))
