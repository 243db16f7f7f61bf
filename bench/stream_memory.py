"""Shows that `ortlane run --max-batch` needs no more memory for a file ten times larger.

python bench/stream_memory.py build/release/bin/ortlane [--megabytes 100] [--device cuda]

With `--megabytes 450` the larger outputs pass 4 GiB. It exits with 1 if an answer is wrong, or if
the peak grows by more than a tenth.
"""

import argparse
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import numpy.typing as npt
import onnx

WIDTH = 1024
BLOCK_ROWS = 250  # About a megabyte.
ALLOWED_GROWTH = 1.1
MODEL = f"""<ir_version: 9, opset_import: ["": 18]>
    g (float[N,{WIDTH}] x) => (float[N,{WIDTH}] y, float[N] top) <int64[1] last = {{1}}>
    {{ y = Neg(x) top = ReduceMax<keepdims=0>(x, last) }}"""
# A child's peak starts at its parent's size, so the parent must be small.
MEASURE = """import resource, subprocess, sys
text = subprocess.run(sys.argv[1:], check=True, stdout=subprocess.PIPE).stdout
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, text.decode())"""


def blocks(count: int) -> Iterator[npt.NDArray[np.float32]]:
    """No two rows are equal, and they deflate quickly."""
    for first in range(0, count * BLOCK_ROWS, BLOCK_ROWS):
        rows = np.arange(first, first + BLOCK_ROWS, dtype=np.float32)
        yield rows[:, None] + np.arange(WIDTH, dtype=np.float32) % 4


def write_npy(file: IO[bytes], count: int) -> None:
    header = {"descr": "<f4", "fortran_order": False, "shape": (count * BLOCK_ROWS, WIDTH)}
    np.lib.format.write_array_header_1_0(file, header)
    for block in blocks(count):
        file.write(block.tobytes())


def write_input(path: Path, count: int) -> None:
    if path.suffix == ".npy":
        with path.open("wb") as file:
            return write_npy(file, count)
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("x.npy", "w", force_zip64=True) as entry,
    ):
        return write_npy(entry, count)


def is_right(path: Path, count: int) -> bool:
    """Reading an entry to its end checks its checksum too."""
    with zipfile.ZipFile(path) as archive, archive.open("y.npy") as y:
        np.lib.format.read_magic(y)
        np.lib.format.read_array_header_1_0(y)
        if any(y.read(block.nbytes) != (-block).tobytes() for block in blocks(count)) or y.read():
            return False
    with np.load(path) as saved:
        return np.array_equal(saved["top"], np.arange(count * BLOCK_ROWS) + 3)


def measure(command: list[str], source: Path, count: int, saves: bool) -> tuple[float, bool]:
    """The peak resident memory in MiB, and whether the answers are right."""
    output = source.with_name("out.npz")
    write_input(source, count)
    words = [*command, "-i", str(source), *(["-o", str(output)] if saves else [])]
    printed = subprocess.check_output([sys.executable, "-S", "-c", MEASURE, *words], text=True)
    kilobytes, summary = printed.split(" ", 1)
    last = count * BLOCK_ROWS + 2
    right = is_right(output, count) if saves else f"min 3, max {last}," in summary
    source.unlink()
    output.unlink(missing_ok=True)
    return int(kilobytes) / 1024, right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ortlane", help="the command")
    parser.add_argument("--megabytes", type=int, default=100, help="of the smaller input")
    parser.add_argument("--max-batch", default="256")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    small, large = arguments.megabytes, 10 * arguments.megabytes
    passed = True
    print(f"{'peak MiB':<26} {small:>6} MB {large:>6} MB  ratio  answers")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        onnx.save(onnx.parser.parse_model(MODEL), folder / "model.onnx")
        command = [arguments.ortlane, "run", str(folder / "model.onnx")]
        command += ["--max-batch", arguments.max_batch, "--device", arguments.device]
        for case, file, saves in [
            (".npy to a file", "x.npy", True),
            ("deflated .npz to a file", "x.npz", True),
            (".npy to a summary", "x.npy", False),
        ]:
            peaks, rights = zip(
                *(measure(command, folder / file, count, saves) for count in (small, large)),
                strict=True,
            )
            ratio = peaks[1] / peaks[0]
            answers = "right" if all(rights) else "WRONG"
            print(f"{case:<26} {peaks[0]:>9.1f} {peaks[1]:>9.1f} {ratio:>6.2f}  {answers}")
            passed &= all(rights) and ratio <= ALLOWED_GROWTH
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
