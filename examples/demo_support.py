"""The parts of demo.py that are not about running a model: its input file, and its stopwatch."""

import sys
from collections.abc import Mapping
from pathlib import Path
from timeit import repeat

import numpy as np
import onnxruntime
import ortlane


def read_sentences() -> list[str]:
    """The lines that are not blank, of the file named on the command line."""
    if len(sys.argv) != 2:
        sys.exit("Usage: demo.py FILE")
    try:
        text = Path(sys.argv[1]).read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        sys.exit(f"Give a UTF-8 text file with one sentence on each line. {sys.argv[1]}: {error}")
    lines = [line for line in text.splitlines() if line.strip()]
    if len(lines) < 2:
        sys.exit(f"{sys.argv[1]} needs at least two sentences, one on each line.")
    return lines


def print_times(model: ortlane.Model, path: str, feed: Mapping[str, object]) -> None:
    """Times one call beside plain ONNX Runtime on the same device, in turns."""
    provider = "CPUExecutionProvider" if model.device == "cpu" else "CUDAExecutionProvider"
    plain = onnxruntime.InferenceSession(path, providers=[provider])
    calls = (lambda: model.run(feed), lambda: plain.run(None, feed))
    times = [[repeat(call, number=1, repeat=4) for call in calls] for _ in range(3)]
    ours, theirs = 1e3 * np.min(times, axis=(0, 2))
    print(f"On {model.device}: {ours:.2f} ms a call, and {theirs:.2f} ms with plain ONNX Runtime.")
