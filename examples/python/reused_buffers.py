"""One input buffer and one output buffer for every call. On a GPU both are pinned.

Usage: reused_buffers.py affine.onnx, whose answer is 2x + 1.
"""

import sys

import numpy as np
import ortlane

model = ortlane.Model(sys.argv[1])
y = model.buffer((8, 4), np.float32)
with model.slot({"x": (8, 4)}) as slot:
    x = slot.inputs["x"]
    for call in range(100):
        x[:] = np.arange(call, call + x.size).reshape(x.shape)
        slot.run(into={"y": y})
        assert (y == 2 * x + 1).all()
print(f"100 calls through the same two buffers; the last y[0] is {y[0, 0]:g}")
