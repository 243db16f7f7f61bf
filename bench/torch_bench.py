"""Times ortlane beside torch.compile(mode="reduce-overhead"), from Python, in one process.

Host arrays go in and come out. PyTorch has pinned buffers each way, cuDNN's benchmark mode, and
TF32 as ONNX Runtime has. Every answer is checked against plain ONNX Runtime's.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import ortlane
import torch
from as_torch import as_torch
from timing import (
    FURTHER_CASES,
    GPU_TOLERANCE,
    SMALL_CASES,
    Feed,
    Rival,
    distance,
    make_feeds,
    time_round,
)

CASES = SMALL_CASES | FURTHER_CASES


def host_to_host(net: Callable[..., Any], example: Feed, device: str) -> Rival:
    def staging(like: Any) -> Any:
        return torch.empty(like.shape, dtype=like.dtype, pin_memory=device == "cuda")

    uploads = [staging(torch.from_numpy(array)) for array in example.values()]
    inputs = [tensor.to(device) for tensor in uploads]
    for tensor in inputs:
        # Or each replay would begin with a copy to the graph's own buffer.
        torch._dynamo.mark_static_address(tensor)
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


def measure(name: str, arguments: argparse.Namespace) -> None:
    path, device = arguments.models / f"{name}.onnx", arguments.device
    model = ortlane.Model(path, device=device)
    feeds = make_feeds(model, CASES[name])
    provider = "CUDAExecutionProvider" if device == "cuda" else "CPUExecutionProvider"
    plain = onnxruntime.InferenceSession(path, providers=[provider])
    wanted = time_round(lambda feed: plain.run(None, feed), feeds)[1]
    net = as_torch(path, dict.fromkeys(feeds[0], CASES[name]), device)
    if device == "cuda":
        compiled = torch.compile(net, mode="reduce-overhead", fullgraph=True)
    else:
        compiled = torch.compile(net, backend="eager", fullgraph=True)
    rivals: dict[str, Rival] = {
        "torch.compile": host_to_host(compiled, feeds[0], device),
        "ortlane": model.run,
    }
    warm_up = {}
    for label, rival in rivals.items():
        began = time.monotonic()
        time_round(rival, feeds[:4])
        warm_up[label] = time.monotonic() - began

    times: dict[str, list[float]] = {label: [] for label in rivals}
    deadline = time.monotonic() + arguments.seconds
    while not times["ortlane"] or time.monotonic() < deadline:
        for label, rival in rivals.items():
            taken, answers = time_round(rival, feeds)
            times[label] += taken
            error = float(np.max(list(map(distance, answers, wanted))))
            if not error <= GPU_TOLERANCE:
                sys.exit(f"{name}: an answer of {label} is off by {error:.3g}.")
    for label, taken in times.items():
        p50, p99 = np.percentile(taken, [50, 99])
        ratio = np.median(times["torch.compile"]) / p50
        print(
            f"| {name} | {label} | {p50:.0f} | {p99:.0f} | {warm_up[label]:.2f} | {ratio:.2f}x |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the folder that models.py has filled")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seconds", type=float, default=2, help="for each model")
    parser.add_argument(
        "--device",
        choices=["cuda", "cpu"],
        default="cuda",
        help="cpu only traces the models and checks their answers",
    )
    arguments = parser.parse_args()
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.benchmark = True
    print("| Model | Contender | p50 µs | p99 µs | Warm-up s | To torch.compile |")
    print("|---|---|---|---|---|---|")
    with torch.inference_mode():
        for name in arguments.only:
            torch.compiler.reset()
            measure(name, arguments)


if __name__ == "__main__":
    main()
