"""Threads that each send one row at a time. The model merges their calls into batches.

Usage: batching.py batchable.onnx, whose answer is x0 + x1, x2 - x3.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import ortlane

model = ortlane.Model(sys.argv[1], max_batch=8, max_delay=0.002)


def call_repeatedly(caller: int) -> None:
    for call in range(50):
        y = model.run({"x": np.array([[caller, 1, call, 2]], np.float32)})["y"]
        assert y.tolist() == [[caller + 1, call - 2]]


with ThreadPoolExecutor(8) as pool:
    list(pool.map(call_repeatedly, range(8)))

stats = model.stats()
print(f"{stats['requests']} calls ran as {stats['batches']} batches")
assert stats["batches"] < stats["requests"]
