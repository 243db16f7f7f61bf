"""Greedy decoding. The key-value cache starts empty, and grows on the device.

Usage: decode.py decoder.onnx, as bench/models.py makes it
"""

import sys

import numpy as np
import ortlane
from numpy.typing import NDArray

LAYERS, HEADS, WIDTH = 4, 4, 256
CACHES = {
    f"past_{kind}_{layer}": f"present_{kind}_{layer}"
    for layer in range(LAYERS)
    for kind in ("key", "value")
}


def load(path: str) -> ortlane.Model:
    return ortlane.Model(path, state=CACHES)


def decode(model: ortlane.Model, encoded: NDArray[np.float32], length: int) -> list[int]:
    """The tokens that follow token 0, given an encoder's output."""
    empty = np.zeros((1, HEADS, 0, WIDTH // HEADS), np.float32)
    tokens = [0]
    # The encoder's output is not state, so it is uploaded once and feeds every step.
    with model.sequence({"encoded": encoded, **dict.fromkeys(CACHES, empty)}) as sequence:
        for _ in range(length):
            logits = sequence.run({"token": np.array([tokens[-1:]], np.int64)})["logits"]
            tokens.append(int(logits.argmax()))
    return tokens[1:]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with load(sys.argv[1]) as decoder:
        frames = np.random.default_rng(0).standard_normal((1, 32, WIDTH), np.float32)
        print(*decode(decoder, frames, 32))
