"""What a model really takes of a GPU, beside its `stats` and plain ONNX Runtime.

Usage: gpu_memory.py. Nothing else may be using the GPU. It needs CuPy, to ask the driver.
"""

import ctypes
import gc
import itertools
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cupy
import numpy as np
import onnx
import onnxruntime
import ortlane
from timing import GPU_TOLERANCE, Feed, distance

MIB = 1 << 20
LIMIT_MIB = 256
THREADS = 1000


def small_convnet(last_node: str) -> bytes:
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 17]>
        net (float[1, 16, 32, width] x) => (float[1, 32] y, float[?, ?] z) {{
            a = Conv<pads=[1,1,1,1]>(x, first)  b = Relu(a)  c = Conv<pads=[1,1,1,1]>(b, second)
            mean = ReduceMean<axes=[2, 3], keepdims=0>(c)  y = MatMul(mean, last)  {last_node}
        }}""")
    random = np.random.default_rng(0)
    for name, shape in dict(first=(16, 16, 3, 3), second=(16, 16, 3, 3), last=(16, 32)).items():
        weight = random.standard_normal(shape, np.float32) / 8
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return bytes(model.SerializeToString())


def plain(model: bytes) -> Any:
    options = {"cudnn_conv_algo_search": "HEURISTIC"}
    return onnxruntime.InferenceSession(model, providers=[("CUDAExecutionProvider", options)])


def feed_of(width: int) -> Feed:
    return {"x": np.random.default_rng(width).standard_normal((1, 16, 32, width), np.float32)}


def gpu_mib() -> float:
    gc.collect()
    free, total = cupy.cuda.runtime.memGetInfo()
    return float(total - free) / MIB


def host_mib() -> float:
    ctypes.CDLL(None).malloc_trim(0)
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / MIB


def check(got: Any, wanted: list[Any]) -> None:
    if not distance(list(got.values()) if isinstance(got, dict) else got, wanted) < GPU_TOLERANCE:
        raise SystemExit("An answer differs from plain ONNX Runtime's.")


def under_a_limit() -> None:
    source, feeds = small_convnet("z = Neg(y)"), [feed_of(32 + 4 * step) for step in range(40)]
    session = plain(source)
    answers = [session.run(None, feed) for feed in feeds]
    del session

    def serve(model: ortlane.Model) -> float:
        most = 0.0
        for feed, wanted in zip(feeds, answers, strict=True):
            for _ in range(200):
                check(model.run(feed), wanted)
            most = max(most, gpu_mib())
        return most

    # The first loads put the libraries' code on the GPU, where it stays.
    for compiles in (False, True):
        with ortlane.Model(source, device="cuda", compile=compiles) as model:
            serve(model)
    idle = gpu_mib()
    session = plain(source)
    session.run(None, feeds[0])
    allowed = LIMIT_MIB + gpu_mib() - idle
    del session
    # Without the compiler each width asks for a plan. With it, most share the plans of ranges.
    for compiles, limit in itertools.product((False, True), (LIMIT_MIB * MIB, 0)):
        model = ortlane.Model(source, device="cuda", memory_limit=limit, compile=compiles)
        with ThreadPoolExecutor(4) as callers:
            most = max(callers.map(serve, [model] * 4)) - idle
        real, stats = gpu_mib() - idle, model.stats()
        compiled = sum(plan.tier == "compiled" for plan in model.report().plans)
        model.close()
        bound = f"limit {LIMIT_MIB}, target {allowed:.0f}" if limit else "no limit"
        print(
            f"40 widths, 4 callers, compile={compiles}, {bound}: {most:.0f} MiB at most. In the end"
            f" {real:.0f} MiB with {stats['plans']} plans ({compiled} compiled), of which stats"
            f" shows {stats['device_bytes'] / MIB:.0f}. After close {gpu_mib() - idle:.0f}."
        )


def on_short_threads(call: Callable[[], Any], wanted: list[Any], count: int) -> float:
    """Microseconds for each thread, which makes one call."""
    answers: list[Any] = []
    start = time.perf_counter()
    for _ in range(count):
        thread = threading.Thread(target=lambda: answers.append(call()))
        thread.start()
        thread.join()
    took = time.perf_counter() - start
    for place in range(count):
        check(answers[place], wanted)
    return took / count * 1e6


def with_a_thread_for_each_request(title: str, last_node: str) -> None:
    source, feed = small_convnet(last_node), feed_of(32)
    model, session = ortlane.Model(source, device="cuda"), plain(source)
    wanted, times = session.run(None, feed), {}
    calls = {"ortlane": lambda: model.run(feed), "plain": lambda: session.run(None, feed)}
    for name, call in calls.items():
        on_short_threads(call, wanted, THREADS // 10)
        gpu, host = gpu_mib(), host_mib()
        times[name] = on_short_threads(call, wanted, THREADS)
        print(
            f"{THREADS} threads, {title}, {name}: {times[name]:.0f} us each. The GPU grew by "
            f"{gpu_mib() - gpu:.0f} MiB, and the host by {host_mib() - host:.1f}."
        )
    if model.stats()["graph_replays"]:
        raise SystemExit("The model was meant to run eagerly.")
    print(f"That is {times['plain'] / times['ortlane']:.1f}x plain's speed.")


if __name__ == "__main__":
    onnxruntime.preload_dlls()
    under_a_limit()
    counted = "where = NonZero(y)  z = Cast<to=1>(where)"
    with_a_thread_for_each_request("pooled sessions", counted)
    noisy = "noise = RandomUniformLike(y)  z = Floor(noise)"
    with_a_thread_for_each_request("a single session", noisy)
