"""Times programs that bind their tensors, with and without `ortlane.patch_onnxruntime()`.

The sides take turns in one process. The CPU is timed in processor time, on one thread, and a GPU by
the clock. The exit status is 1 if answers differ, or if the patch costs more than 5%.
"""

import argparse
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import ortlane
from onnxruntime import OrtValue
from ortlane.dropin import FallbackWarning
from timing import GPU_TOLERANCE, call_until_best_tier, distance

TARGET = 0.95
TOKENS = 24


class Program(NamedTuple):
    """It knows nothing of ortlane."""

    sessions: list[Any]
    run: Callable[[int], list[Any]]
    """Takes the number of the round, from which it makes new inputs."""


class Case(NamedTuple):
    name: str
    make: Callable[[str], Program]
    options: dict[str, Any] | None = None
    """For the patch. A case that has some is for information, and has no target."""


def random(seed: int, *shape: int, dtype: Any = np.float32) -> Any:
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(dtype)


def session_options() -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return options


def open_session(graph: str, device: str, **weights: Any) -> Any:
    header = '<ir_version: 10, opset_import: ["" : 17, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(header + graph)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    provider = f"{device.upper()}ExecutionProvider"
    return onnxruntime.InferenceSession(model.SerializeToString(), session_options(), [provider])


def bound_step(device: str) -> Program:
    """14 inputs and 14 outputs, bound again by address at each step, as optimum does."""
    shape, numbers = (1, 4, 32, 32), range(14)
    inputs, outputs = (", ".join(f"float[1, 4, n, 32] {c}{i}" for i in numbers) for c in "xy")
    nodes = " ".join(f"y{i} = MatMul(x{i}, w)" for i in numbers)
    session = open_session(f"g ({inputs}) => ({outputs}) {{{nodes}}}", device, w=random(0, 32, 32))
    xs, ys = (
        [OrtValue.ortvalue_from_numpy(random(i, *shape), device) for i in numbers] for _ in "xy"
    )
    binding = session.io_binding()

    def run(seed: int) -> list[Any]:
        xs[-1].update_inplace(random(seed, *shape))
        for _ in range(20):
            for i in numbers:
                binding.bind_input(f"x{i}", device, 0, np.float32, shape, xs[i].data_ptr())
                binding.bind_output(f"y{i}", device, 0, np.float32, shape, ys[i].data_ptr())
            binding.synchronize_inputs()
            session.run_with_iobinding(binding)
            binding.synchronize_outputs()
        return [ys[0].numpy().copy(), ys[-1].numpy().copy()]

    return Program([session], run)


def shared_cache(device: str) -> Program:
    """Four layers of GroupQueryAttention, whose past and present share 4,096 tokens' room."""
    kind, dtype = ("float16", np.float16) if device == "cuda" else ("float", np.float32)
    shape, layers = (1, 8, 4096, 128), range(4)
    names = [f"{part}{layer}" for layer in layers for part in "kv"]
    past, present = (
        ", ".join(f"{kind}[1, 8, longest, 128] {side}_{name}" for name in names)
        for side in ("past", "present")
    )
    nodes = " ".join(
        f"x{i + 1}, present_k{i}, present_v{i} = com.microsoft.GroupQueryAttention"
        f"<num_heads = 32, kv_num_heads = 8>(x{i}, k, k, past_k{i}, past_v{i}, length, total)"
        for i in layers
    )
    inputs = f"{kind}[1, 1, 4096] x0, {kind}[1, 1, 1024] k, int32[1] length, int32 total, {past}"
    session = open_session(
        f"g ({inputs}) => ({kind}[1, 1, 4096] x4, {present}) {{{nodes}}}", device
    )
    binding = session.io_binding()
    binding.bind_output("x4")
    for name in names:
        cache = OrtValue.ortvalue_from_shape_and_type(shape, dtype, device)
        cache.update_inplace(np.zeros(shape, dtype))
        binding.bind_ortvalue_input(f"past_{name}", cache)
        binding.bind_ortvalue_output(f"present_{name}", cache)

    def run(seed: int) -> list[Any]:
        x, k = (random(seed, TOKENS, 1, 1, width, dtype=dtype) for width in (4096, 1024))
        for step in range(TOKENS):
            binding.bind_cpu_input("x0", x[step])
            binding.bind_cpu_input("k", k[step])
            binding.bind_cpu_input("length", np.array([step + 1], np.int32))
            binding.bind_cpu_input("total", np.array(step + 2, np.int32))
            session.run_with_iobinding(binding)
        return [binding.get_outputs()[0].numpy().copy()]

    return Program([session], run)


def shrinkage(device: str) -> Program:
    """Eight convolutions, with arena shrinkage on every call."""
    nodes = " ".join(
        f"c{i} = Conv<pads = [1, 1, 1, 1]>(x{i}, w) x{i + 1} = Relu(c{i})" for i in range(8)
    )
    graph = f"g (float[n, 16, 32, 32] x0) => (float[n, 16, 32, 32] x8) {{{nodes}}}"
    session = open_session(graph, device, w=random(0, 16, 16, 3, 3) / 5)
    options = onnxruntime.RunOptions()
    arena = "gpu:0" if device == "cuda" else "cpu:0"
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", arena)

    def run(seed: int) -> list[Any]:
        return [session.run(None, {"x0": x}, options)[0] for x in random(seed, 8, 1, 16, 32, 32)]

    return Program([session], run)


def cases(device: str) -> Iterator[Case]:
    yield Case("28 bound tensors", bound_step)
    if device == "cpu":
        yield Case("The same, on a Model", bound_step, options={"lanes": 1})
    yield Case("Shared KV buffer", shared_cache)
    yield Case("Shrinkage at every call", shrinkage)


def print_row(name: str, *cells: object) -> None:
    print(f"{name:<24}", *(f"{cell!s:>10}" for cell in cells), flush=True)


def measure(case: Case, device: str, seconds: float) -> bool:
    """Prints the case's row, and returns whether it passes."""
    plain = case.make(device)
    with ortlane.patch_onnxruntime(**(case.options or {})):
        patched = case.make(device)
    providers = {each.get_providers()[0] for each in plain.sessions + patched.sessions}
    if providers != {f"{device.upper()}ExecutionProvider"}:
        sys.exit(f"{case.name} ran on {providers}.")
    clock = time.perf_counter if device == "cuda" else time.process_time
    sides, warm_up = (plain, patched), 4
    times: tuple[list[float], list[float]] = [], []
    same, deadline = True, float("inf")
    while (number := len(times[0])) < 2 * warm_up or time.monotonic() < deadline:
        if number == warm_up:
            call_until_best_tier(lambda: [side.run(warm_up) for side in sides], patched.sessions)
            deadline = time.monotonic() + seconds
        answers = {}
        for index in (0, 1) if number % 2 else (1, 0):
            start = clock()
            answers[index] = sides[index].run(number)
            times[index].append(clock() - start)
        same &= distance(answers[1], answers[0]) <= GPU_TOLERANCE
    theirs, ours = (each[warm_up:] for each in times)
    speed = statistics.median(a / b for a, b in zip(theirs, ours, strict=True))
    on_model = sum(each.report().lanes > 0 for each in patched.sessions)
    replays = sum(each.stats()["graph_replays"] for each in patched.sessions)
    milliseconds = (f"{statistics.median(each) * 1e3:.2f}" for each in (theirs, ours))
    answers_are = "same" if same else "DIFFER"
    served = f"{on_model} of {len(patched.sessions)}"
    print_row(case.name, *milliseconds, f"{speed:.2f}x", answers_are, served, replays, len(ours))
    return same and (speed >= TARGET or case.options is not None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seconds", type=float, default=2, help="of timing for each case")
    arguments = parser.parse_args()
    warnings.simplefilter("error", FallbackWarning)
    if arguments.device == "cuda":
        onnxruntime.preload_dlls()
    print(f"ONNX Runtime {onnxruntime.__version__} on {arguments.device}; medians for a round")
    print_row(
        "Case", "Plain ms", "Patched ms", "Speed", "Answers", "On Models", "Replays", "Rounds"
    )
    every = cases(arguments.device)
    passed = [measure(case, arguments.device, arguments.seconds) for case in every]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
