"""Gives a written case further samples, at other sizes of its inputs.

Usage: varying_cases.py FROM TO   does that for each case in a folder
"""

import sys
import zlib
from pathlib import Path

import numpy as np
import onnx
from case_graph import open_on_cpu, write_sample

MOST_VARYING = 3
MOST_ELEMENTS = 200_000


def resized(feed, sizes):
    """Each axis whose size is a key gets that key's value, by repeating or dropping elements."""
    return {
        name: x[np.ix_(*(np.arange(sizes.get(size, size)) % max(size, 1) for size in x.shape))]
        for name, x in feed.items()
    }


def write_varying_case(source, folder):
    """Returns the new case, or None if the case is large or its model takes no other size."""
    model, feed = onnx.load(source / "model.onnx"), dict(np.load(source / "inputs.npz"))
    if sum(x.size for x in feed.values()) > MOST_ELEMENTS:
        return None
    for port in *model.graph.input, *model.graph.output:
        if port.type.HasField("tensor_type"):
            port.type.tensor_type.ClearField("shape")
    session = open_on_cpu(model)

    def runs(sizes):
        try:
            return all(y.size > 0 for y in session.run(None, resized(feed, sizes)))
        except Exception:
            return False

    random = np.random.default_rng(zlib.crc32(source.name.encode()))
    present = sorted({size for x in feed.values() for size in x.shape if size > 1})
    free = [size for size in present if runs({size: size + 2})]
    chosen = random.permutation(free)[: random.integers(1, MOST_VARYING + 1)].tolist()
    others = [{size: size + 2 for size in chosen[:1]}, dict.fromkeys(chosen, 2)]
    others += [{size: int(random.integers(2, size + 4)) for size in chosen} for _ in range(2)]
    others = [sizes for sizes in others if sizes and runs(sizes)]
    if not others:
        return None
    path = folder / source.name
    path.mkdir(parents=True)
    onnx.save(model, path / "model.onnx")
    for number, sizes in enumerate([{}, *others]):
        write_sample(path, session, resized(feed, sizes), number or "")
    return path


if __name__ == "__main__":
    for each in sorted(Path(sys.argv[1]).iterdir()):
        if not each.name.endswith("bfloat16"):
            write_varying_case(each, Path(sys.argv[2]))
