"""Times a residual block of the chess network as one hand-written kernel, and as ortlane runs it.

Usage: residual_block.py. It needs a Hopper GPU, CuPy and cuda-bindings. The time of a block is the
difference between 30 blocks and 10, divided by 20.
"""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import numpy as np
import ortlane
from cuda.bindings import driver
from models import chess
from numpy.typing import NDArray
from tables import print_heading, print_row
from timing import GPU_TOLERANCE, distance, make_feeds

CHANNELS, HIDDEN = 128, 32
FEW, MANY = 10, 30
BATCHES = 1, 16, 64, 256
MOST_SHARED_BYTES = 227 << 10


class Tiling(NamedTuple):
    """The macros of residual_block.cu."""

    cluster: int
    warp_columns: int
    splits: int


TILINGS = [Tiling(8, 16, 8), Tiling(8, 16, 4), Tiling(4, 32, 8), Tiling(4, 32, 4), Tiling(2, 32, 4)]
TILINGS += [Tiling(2, 32, 2), Tiling(1, 32, 2), Tiling(1, 32, 1)]


class Block:
    def __init__(self, random: np.random.Generator) -> None:
        def weight(*shape: int, depth: int) -> Any:
            return (random.standard_normal(shape) / np.sqrt(depth)).astype(np.float16)

        self.conv = weight(2, CHANNELS, 9 * CHANNELS, depth=9 * CHANNELS)
        self.squeeze = weight(HIDDEN, CHANNELS, depth=CHANNELS)
        self.excite = weight(2 * CHANNELS, HIDDEN, depth=HIDDEN)
        self.biases = weight(4 * CHANNELS + HIDDEN, depth=100).astype(np.float32)
        # By convolution, 16 output channels, 16 input channels, tap, lane and register.
        fragments = self.conv.reshape(2, -1, 2, 8, 9, 8, 2, 4, 2).transpose(
            0, 1, 5, 4, 3, 7, 2, 6, 8
        )
        parts = fragments, self.squeeze, self.excite, self.biases
        self.packed = cupy.frombuffer(b"".join(part.tobytes() for part in parts), np.uint8)

    def expected(self, boards: NDArray[Any]) -> Any:
        def convolve(x: Any, weight: Any) -> Any:
            padded = np.pad(x.astype(np.float32), [(0, 0), (1, 1), (1, 1), (0, 0)])
            taps = [padded[:, row : row + 8, at : at + 8] for row, at in np.ndindex(3, 3)]
            return np.concatenate(taps, axis=3) @ weight.T.astype(np.float32)

        biases = np.split(self.biases, [CHANNELS, 2 * CHANNELS, 2 * CHANNELS + HIDDEN])
        y = np.maximum(convolve(boards, self.conv[0]) + biases[0], 0)
        y = convolve(y, self.conv[1]) + biases[1]
        hidden = np.maximum(y.mean(axis=(1, 2), keepdims=True) @ self.squeeze.T + biases[2], 0)
        scale, shift = np.split(hidden @ self.excite.T + biases[3], 2, axis=3)
        return np.maximum(y / (1 + np.exp(-scale)) + shift + boards, 0)


class Kernel:
    def __init__(self, tiling: Tiling) -> None:
        self.tiling, own = tiling, CHANNELS // tiling.cluster
        self.threads = own // tiling.warp_columns * tiling.splits * 32
        floats = tiling.splits * 64 * (own + 8) + 5 * CHANNELS + 2 * HIDDEN + 2 * own
        self.shared_bytes = 2 * 65 * (CHANNELS + 8) * 2 + 4 * floats
        macros = [f"-D{name.upper()}={value}" for name, value in tiling._asdict().items()]
        source = Path(__file__).with_suffix(".cu").read_text()
        self.function = cupy.RawKernel(source, "residual_block", ("-std=c++20", *macros))
        self.function.max_dynamic_shared_size_bytes = MOST_SHARED_BYTES

    def graph_of(self, blocks: list[Block], boards: Any, overlaps: bool) -> Callable[[], None]:
        """The blocks read `boards[0]` and `boards[1]` in turn, and write the other."""
        stream = cupy.cuda.Stream(non_blocking=True)
        overlap = driver.CUlaunchAttribute()
        overlap.id = (
            driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        )
        overlap.value.programmaticStreamSerializationAllowed = int(overlaps)
        config = driver.CUlaunchConfig()
        config.gridDimX, config.blockDimX = boards.shape[1] * self.tiling.cluster, self.threads
        config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1
        config.sharedMemBytes, config.hStream = self.shared_bytes, driver.CUstream(stream.ptr)
        config.attrs, config.numAttrs = [overlap], 1
        function = driver.CUfunction(self.function.kernel.ptr)
        cupy.cuda.Device().synchronize()
        stream.begin_capture()
        for at, block in enumerate(blocks):
            tensors = boards[at % 2], boards[1 - at % 2], block.packed
            values = np.array([tensor.data.ptr for tensor in tensors], np.uint64)
            addresses = values.ctypes.data + 8 * np.arange(3, dtype=np.uint64)
            (status,) = driver.cuLaunchKernelEx(config, function, addresses.ctypes.data, 0)
            if status != driver.CUresult.CUDA_SUCCESS:
                raise RuntimeError(f"{self.tiling} did not launch: {status!r}")
        graph = stream.end_capture()

        def launch() -> None:
            graph.launch(stream)
            stream.synchronize()

        return launch


def microseconds_a_block(few: Callable[[], object], many: Callable[[], object]) -> float:
    differences = []
    for _ in range(60):
        start = time.perf_counter()
        few()
        middle = time.perf_counter()
        many()
        differences.append(time.perf_counter() - 2 * middle + start)
    return statistics.median(differences) * 1e6 / (MANY - FEW)


def time_kernel(kernel: Kernel, blocks: list[Block], batch: int, overlaps: bool) -> float:
    given = np.random.default_rng(0).random((2, batch, 8, 8, CHANNELS)).astype(np.float16)
    boards = cupy.asarray(given)
    kernel.graph_of(blocks[:2], boards, overlaps)()
    wanted = blocks[1].expected(blocks[0].expected(given[0, -2:]))
    if not distance([boards.get()[0, -2:]], [wanted]) <= GPU_TOLERANCE:
        sys.exit(f"WRONG ANSWERS from {kernel.tiling} at batch {batch}")
    few, many = (kernel.graph_of(blocks[:count], boards, overlaps) for count in (FEW, MANY))
    return microseconds_a_block(few, many)


def time_ortlane(models: list[ortlane.Model], batch: int) -> float:
    (feed,) = make_feeds(models[0], (batch, 112, 8, 8), 1)
    for model in models:
        model.warm_up(feed)
    few, many = (partial(model.run, feed) for model in models)
    return microseconds_a_block(few, many)


def main() -> None:
    random = np.random.default_rng(0)
    blocks = [Block(random) for _ in range(MANY)]
    kernels = list(map(Kernel, TILINGS))
    models = [ortlane.Model(chess(n).SerializeToString(), device="cuda") for n in (FEW, MANY)]
    print_heading("Batch", "ortlane µs a block", "One kernel", "Ratio", "Its best tiling")
    for batch in BATCHES:
        best, tiling = min(
            (time_kernel(kernel, blocks, batch, overlaps), kernel.tiling)
            for kernel in kernels
            for overlaps in (False, True)
        )
        ours = time_ortlane(models, batch)
        print_row(batch, f"{ours:.1f}", f"{best:.1f}", f"{ours / best:.2f}x", tiling)


if __name__ == "__main__":
    main()
