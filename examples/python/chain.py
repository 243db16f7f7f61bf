"""Two models in a row. What the first makes stays on the device for the second.

Usage: chain.py encoder.onnx head.onnx, whose answer is 16 times the sum of x's squares.
"""

import sys

import numpy as np
import ortlane

CALLS = 10

both = ortlane.Pipeline([ortlane.Model(sys.argv[1]), ortlane.Model(sys.argv[2])])
for call in range(CALLS):
    x = np.array([[call, 1, 2, 3]], np.float32)
    y = both.run({"x": x})["y"]
    assert y.item() == 16 * (x**2).sum()

downloaded = both.stats()["bytes_downloaded"]
print(f"{CALLS} calls downloaded {downloaded} bytes")
assert downloaded == (0 if both.device == "cpu" else CALLS * y.nbytes)
