"""One sequence of a decoder with a cache, through ortlane and through plain ONNX Runtime."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import ortlane
from timing import Feed, plain_session
from zoo.cases import CASES, make_calls

DECODERS = [
    "distilgpt2_step",
    "smollm2_step",
    "whisper_decoder_past",
    "whisper_decoder_merged",
    "t5_decoder_past",
]
STATE = {"past_key_values.*": "present.*"}
# Of each step in a timed round. Holding all its logits would time the allocator instead.
KEPT_LOGITS = 1024
# Microseconds for a token, and each step's logits.
Timed = tuple[float, list[Any]]


def bind_by_hand(plain: Any, device: str, start: Feed) -> Callable[[Feed], Any]:
    """A function that takes one step. The cache and the encoder's tensors stay on the device."""
    binding = plain.io_binding()
    for name, x in start.items():
        binding.bind_ortvalue_input(name, onnxruntime.OrtValue.ortvalue_from_numpy(x, device))
    outputs = [port.name for port in plain.get_outputs()]
    presents = [name for name in outputs if name.startswith("present") and "encoder" not in name]
    pasts = [name.replace("present", "past_key_values") for name in presents]

    def run(step: Feed) -> Any:
        for name, x in step.items():
            binding.bind_cpu_input(name, x)
        binding.bind_output("logits")
        for name in presents:
            binding.bind_output(name, device)
        plain.run_with_iobinding(binding)
        logits, *cache = binding.get_outputs()
        for name, value in zip(pasts, cache, strict=True):
            binding.bind_ortvalue_input(name, value)
        return logits.numpy()

    return run


class Decoding:
    """Both ways start from the zoo's call, and are given the same random tokens."""

    def __init__(self, path: Path, device: str, tokens: int) -> None:
        self._path, self._device = path, device
        self.model = ortlane.Model(path, device=device, state=STATE)
        self._plain = plain_session(path, device)
        (first,) = make_calls(CASES[path.stem], path, 1)
        self._start = {name: x for name, x in first.items() if name.startswith(("past", "encoder"))}
        random = np.random.default_rng(0)
        self._steps = [self._step(first, number, random) for number in range(tokens)]

    def _step(self, first: Feed, number: int, random: np.random.Generator) -> Feed:
        step = {name: x for name, x in first.items() if name not in self._start}
        step["input_ids"] = random.integers(1000, 9000, (1, 1))
        if "position_ids" in step:
            step["position_ids"] = step["position_ids"] + number
        if "attention_mask" in step:
            step["attention_mask"] = np.ones((1, first["attention_mask"].size + number), np.int64)
        return step

    def _time(self, run: Callable[[Feed], Any], kept: int | None) -> Timed:
        start = time.perf_counter()
        logits = [run(step)[..., :kept].copy() for step in self._steps]
        return (time.perf_counter() - start) / len(logits) * 1e6, logits

    def with_ortlane(self, kept: int | None = KEPT_LOGITS) -> Timed:
        with self.model.sequence(self._start) as sequence:
            return self._time(lambda step: sequence.run(step)["logits"], kept)

    def by_hand(self, kept: int | None = KEPT_LOGITS) -> Timed:
        return self._time(bind_by_hand(self._plain, self._device, self._start), kept)

    def weight_bytes(self) -> int:
        """Without the tables that are only looked up, and what only a first step reads."""
        graph = onnx.load(self._path).graph
        later = [
            each.g for node in graph.node for each in node.attribute if each.name == "then_branch"
        ]
        nodes = [node for each in (graph, *later) for node in each.node]
        read = {
            name for node in nodes if node.op_type not in ("Gather", "Slice") for name in node.input
        }
        return sum(
            math.prod(each.dims) * onnx.helper.tensor_dtype_to_np_dtype(each.data_type).itemsize
            for each in graph.initializer
            if each.name in read
        )
