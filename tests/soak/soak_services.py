"""The ways of loading a model that the soak mixes, each beside plain ONNX Runtime."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import ortlane
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Random = np.random.Generator
Shape = tuple[int, ...]


def floats(random: Random, shape: Shape) -> NDArray[np.float32]:
    return random.random(shape, np.float32) * 2 - 1


def only_x(random: Random, shape: Shape) -> Arrays:
    return {"x": floats(random, shape)}


def with_mask(random: Random, shape: Shape) -> Arrays:
    return only_x(random, shape) | {"mask": np.ones(shape[:2], np.float32)}


def with_ids(random: Random, shape: Shape) -> Arrays:
    return only_x(random, shape) | {"ids": random.integers(1, 512, shape[:2])}


@dataclass(frozen=True)
class Service:
    name: str
    models: Sequence[str]  # Several make a pipeline.
    warmed: Sequence[Shape]  # Shapes of x that `warm_up` names.
    others: Sequence[Shape] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    make_inputs: Callable[[Random, Shape], Arrays] = only_x
    # It is never closed, so that growth which closing would undo shows too.
    lasting: bool = False

    @property
    def has_state(self) -> bool:
        """Its steps take x and the state s, both [1,8], and give y and s_out."""
        return "state" in self.options

    @property
    def can_replay(self) -> bool:
        return self.options.get("graphs") != "off"

    def some_inputs(self, random: Random) -> Arrays:
        shapes = [*self.warmed, *self.others]
        return self.make_inputs(random, shapes[random.integers(len(shapes))])

    def load(self, folder: Path, device: str, graphs: str) -> ortlane.Model:
        # The oracle is on the CPU, which has no TF32.
        loading: dict[str, Any] = {"device": device, "precision": "fp32", "threads": 1}
        options = {"graphs": graphs, "lanes": 2, **self.options}
        files = [folder / f"{name}.onnx" for name in self.models]
        if len(files) == 1:
            return ortlane.Model(files[0], **loading, **options)
        parts = [ortlane.Model(file, **loading, graphs=options["graphs"]) for file in files]
        return ortlane.Pipeline(parts, **options)


class Oracle:
    """Plain ONNX Runtime on the CPU, where no fault of the GPU's other users can reach it."""

    def __init__(self, service: Service, folder: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        options.enable_cpu_mem_arena = False  # Its peak would count as growth.
        self._sessions = [
            onnxruntime.InferenceSession(folder / f"{name}.onnx", options, ["CPUExecutionProvider"])
            for name in service.models
        ]

    def __call__(self, values: Arrays) -> Arrays:
        for session in self._sessions:
            names = [port.name for port in session.get_outputs()]
            values = dict(zip(names, session.run(None, values), strict=True))
        return values


ROW = [(1, 8)]
MORE_ROWS = [(rows, 8) for rows in (2, 3, 4, 9)]
CHAIN = ["plus_one", "times_two"]
BATCHES = {"max_batch": 4}
STATE = {"state": {"s": "s_out"}}

SERVICES = [
    Service("plans", ["affine"], ROW, MORE_ROWS, {"max_queue": 6}, lasting=True),
    # Either side of the sizes from which a tensor has a transfer, and then a stream, of its own.
    Service("transfers", ["affine"], [(1, 8), (1, 17_000), (2, 600_000)], [(1, 600_000)]),
    Service("eager", ["dense"], ROW, MORE_ROWS, {"graphs": "off"}),
    Service("convolutions", ["convolutions"], [(1, 16, 8, 8), (2, 16, 12, 8)], [(1, 16, 8, 16)]),
    Service("transformer", ["stateless"], [(1, 8, 32), (2, 5, 32)], [(3, 4, 32)], {}, with_ids),
    # Enough lengths for a plan that serves their whole range.
    Service("ranges", ["masked"], [(2, 3, 4)], [(2, n, 4) for n in range(4, 13)], {}, with_mask),
    Service("batches", ["dense"], ROW, MORE_ROWS, BATCHES, lasting=True),
    Service("delayed", ["dense"], ROW, MORE_ROWS, BATCHES | {"max_queue": 6, "max_delay": 2e-4}),
    Service(
        "padded",
        ["masked"],
        [(1, 3, 4)],
        [(2, 4, 4), (1, 7, 4), (3, 8, 4)],
        {"max_batch": 2, "pad": {"T": [4, 8]}},
        with_mask,
    ),
    Service("pipeline", CHAIN, ROW, MORE_ROWS),
    Service("batched pipeline", CHAIN, ROW, MORE_ROWS, BATCHES),
    Service("state", ["accumulate"], ROW, options=STATE),
    Service("batched state", ["accumulate"], ROW, options=STATE | BATCHES, lasting=True),
]
