"""Finds speech in many streams at once with Silero VAD. Their state stays on the device.

Usage: vad.py MODEL FILE.wav
MODEL is silero_vad.onnx or silero_vad_16k_op15.onnx. Each three seconds of the file, which is
16-bit mono at 16 kHz, stand for one stream.
"""

import sys
import wave

import numpy as np
import ortlane
from numpy.typing import NDArray

RATE, CONTEXT, CHUNK = 16_000, 64, 512


def load(path: str) -> ortlane.Model:
    # With the rate fixed, the model's branch on it folds away, so it can be captured and batched.
    return ortlane.Model(path, constants={"sr": RATE}, state={"state": "stateN"}, max_batch=32)


def detect(model: ortlane.Model, streams: NDArray[np.float32]) -> NDArray[np.float32]:
    """The probability of speech in each chunk of each stream."""
    calls = [model.sequence() for _ in streams]
    # The model wants the samples before a chunk too. Before the first there is silence.
    audio = np.pad(streams, [(0, 0), (CONTEXT, 0)])
    steps = [
        model.run_sequences(calls, {"input": audio[:, start : start + CONTEXT + CHUNK]})["output"]
        for start in range(0, streams.shape[1] - CHUNK + 1, CHUNK)
    ]
    return np.concatenate(steps, axis=1)


def read_streams(path: str, length: int = 3 * RATE) -> NDArray[np.float32]:
    with wave.open(path) as file:
        if file.getparams()[:3] != (1, 2, RATE) or file.getnframes() < length:
            sys.exit(f"{path} must be 16-bit mono at 16 kHz, and last {length / RATE:g} s or more.")
        samples = np.frombuffer(file.readframes(file.getnframes() // length * length), "<i2")
    return (samples.reshape(-1, length) / 32768).astype(np.float32)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with load(sys.argv[1]) as detector:
        for probabilities in detect(detector, read_streams(sys.argv[2])):
            print("".join("#" if chance > 0.5 else "." for chance in probabilities))
