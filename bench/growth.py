"""Shows how time and memory grow when a file, a model or the queue is ten times its usual size.

python bench/growth.py build/release/bin/ortlane

Time is the CPU's, so a busy machine matters little. What the smallest input costs is taken off
both sides.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnx
from load_models import chain
from onnx import TensorProto, numpy_helper

SCALE = 10
REPEATS = 8
# A child's peak starts at its parent's size, so the parent must be small.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)"""
FILL_QUEUE = """import sys, numpy as np, ortlane
count = int(sys.argv[2])
model = ortlane.Model(sys.argv[1], device="cpu", threads=1, max_queue=count + 1,
                      max_batch=2 * count + 1, max_delay=3600)
futures = [model.submit({"x": np.full((1, 4), index, np.float32)}) for index in range(count)]
assert not futures[0].done()
if sys.argv[3] == "cancel":
    assert all(future.cancel() for future in futures)
else:
    model.run({"x": np.zeros((count + 1, 4), np.float32)})
    assert all(future.result()["y"][0, 0] == -index for index, future in enumerate(futures))"""
PLAIN_LOAD = """import sys, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
onnxruntime.InferenceSession(sys.argv[1], options, ["CPUExecutionProvider"])"""

#: Writes the files for a size into a folder, and gives the command.
Case = Callable[[Path, int], list[str]]


def ortlane(*words: str | Path) -> list[str]:
    return [sys.argv[1], *map(str, words), "--device", "cpu", "--threads", "1"]


def save_chain(folder: Path, ops: list[str], shape: list[int]) -> Path:
    """Every Add and MatMul has a weight of its own."""
    nodes = [(op, [f"w{i}"] if op in ("Add", "MatMul") else []) for i, op in enumerate(ops)]
    model = chain(nodes, (TensorProto.FLOAT, shape))
    random = np.random.default_rng(0)
    for op, names in nodes:
        for name in names:
            values = random.random(shape[-1:] * (2 if op == "MatMul" else 1), np.float32)
            model.graph.initializer.append(numpy_helper.from_array(values, name))
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def tensor_file(name: str, save: Callable[[Path, npt.NDArray[np.float32]], object]) -> Case:
    def case(folder: Path, size: int) -> list[str]:
        save(folder / name, (np.arange(size) % 1000 / 8).astype(np.float32))
        return ortlane("run", save_chain(folder, ["Neg"], [size]), "-i", folder / name)

    return case


def weights(folder: Path, size: int) -> list[str]:
    return ortlane("inspect", save_chain(folder, ["Add"] * size, [-1, 1 << 18]))


def save_layers(folder: Path, nodes: int) -> Path:
    return save_chain(folder, ["MatMul", "Add", "Tanh", "Neg"] * (nodes // 4 + 1), [-1, 4])


def nodes(folder: Path, size: int) -> list[str]:
    return ortlane("inspect", save_layers(folder, size), "--rewrites", "all=true")


def nodes_in_plain_runtime(folder: Path, size: int) -> list[str]:
    return [sys.executable, "-c", PLAIN_LOAD, str(save_layers(folder, size))]


def queue(then: str) -> Case:
    def case(folder: Path, size: int) -> list[str]:
        model = save_chain(folder, ["Neg"], [-1, 4])
        return [sys.executable, "-c", FILL_QUEUE, str(model), str(size), then]

    return case


CASES: list[tuple[str, int, Case]] = [
    ("Numbers in a .npy", 10**7, tensor_file("x.npy", np.save)),
    (
        "Numbers in a deflated .npz",
        10**7,
        tensor_file("x.npz", lambda to, x: np.savez_compressed(to, x=x)),
    ),
    (
        "Numbers in a .pb",
        10**7,
        tensor_file("x.pb", lambda to, x: onnx.save_tensor(numpy_helper.from_array(x), to)),
    ),
    (
        "Numbers in JSON",
        10**6,
        tensor_file("x.json", lambda to, x: to.write_text(json.dumps(x.tolist()))),
    ),
    ("MiB of weights", 50, weights),
    ("Nodes", 500, nodes),
    ("Nodes, in plain ONNX Runtime", 500, nodes_in_plain_runtime),
    ("Queued requests", 4096, queue("run")),
    ("Queued requests, each cancelled", 4096, queue("cancel")),
]


def measure(case: Case, sizes: list[int]) -> npt.NDArray[np.float64]:
    """Seconds and MiB for each size, each the least of some runs in which the sizes take turns."""
    with tempfile.TemporaryDirectory() as scratch:
        commands = [
            [sys.executable, "-S", "-c", MEASURE, *case(Path(tempfile.mkdtemp(dir=scratch)), size)]
            for size in sizes
        ]
        runs = [
            [subprocess.check_output(each).split() for each in commands] for _ in range(REPEATS)
        ]
    return np.asarray(np.array(runs, np.float64).min(axis=0))


def main() -> None:
    print(f"| What | Usual size | Time at {SCALE}x | Memory at {SCALE}x |\n|---|--:|--:|--:|")
    for name, size, case in CASES:
        least, usual, large = measure(case, [1, size, SCALE * size])
        time, memory = (large - least) / (usual - least)
        print(f"| {name} | {size:,} | {time:.1f}x | {memory:.1f}x |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main()
