"""One thread's requests."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import ortlane
from numpy.typing import NDArray
from soak_host import Instance
from soak_neighbour import Neighbour
from soak_services import Arrays, Random, floats, only_x

HELD_RESULTS = 6
# Of the largest value. It allows for float16, and another request's values are far outside it.
TOLERANCE = 0.01


def assert_close(got: Mapping[str, Any], wanted: Arrays, subject: str) -> None:
    assert got, f"{subject} gave no outputs."
    for name, value in got.items():
        mine = value if isinstance(value, np.ndarray) else value.numpy()
        right = wanted[name]
        where = f"A wrong answer from {subject}, in {name} {right.shape}"
        assert (mine.dtype, mine.shape) == (right.dtype, right.shape), f"{where}: {mine.shape}."
        error, peak = float(np.abs(mine - right).max()), float(np.abs(right).max())
        assert error <= TOLERANCE * peak, f"{where}: it is off by {error:.3g} in {peak:.3g}."


@dataclass
class Track:
    sequence: ortlane.Sequence
    state: NDArray[Any]  # By plain ONNX Runtime, after the steps that succeeded.

    def advance(self, instance: Instance, inputs: Arrays) -> Arrays:
        wanted = instance.plain(inputs | {"s": self.state})
        self.state = wanted["s_out"]
        return wanted


class Client:
    """Uses models in random ways. It raises at a wrong answer, and at an error that it did not ask
    for."""

    def __init__(self, random: Random, neighbour: Neighbour | None) -> None:
        self._random = random
        self._neighbour = neighbour
        self._held: deque[tuple[Mapping[str, Any], Arrays, str]] = deque()
        self.answers = 0

    def use(self, instance: Instance) -> None:
        calls = (self._run, self._submit_calls, self._fill_a_slot, self._stay_on_device)
        way = self._step if instance.service.has_state else calls[self._random.integers(len(calls))]
        with self._attempt(instance, {}):
            way(instance)

    def check_held(self, leave: int = 0) -> None:
        while len(self._held) > leave:
            assert_close(*self._held.popleft())
            self.answers += 1

    def _run(self, instance: Instance) -> None:
        inputs = instance.service.some_inputs(self._random)
        wanted, options = instance.plain(inputs), self._some_options()
        if self._one_in(2):
            options["into"] = {name: np.zeros_like(value) for name, value in wanted.items()}
        with self._attempt(instance, options):
            self._hold(instance, instance.model.run(inputs, **options), wanted)

    def _submit_calls(self, instance: Instance) -> None:
        self._submit(instance, instance.model, instance.plain)

    def _fill_a_slot(self, instance: Instance) -> None:
        inputs = instance.service.some_inputs(self._random)
        with instance.model.slot({name: value.shape for name, value in inputs.items()}) as slot:
            for name, value in inputs.items():
                slot.inputs[name][...] = value
            got = slot.run() if self._one_in(2) else slot.submit().result()
        self._hold(instance, got, instance.plain(inputs))

    def _stay_on_device(self, instance: Instance) -> None:
        inputs = instance.service.some_inputs(self._random)
        x = self._neighbour.upload(inputs["x"]) if self._neighbour else inputs["x"]
        got = instance.model.run(inputs | {"x": x}, keep_on_device=True)
        wanted = instance.plain(inputs)
        self._hold(instance, got, wanted)
        # Every first output has the shape of x, so it can go back in.
        first = instance.model.outputs[0].name
        again = instance.model.run(inputs | {"x": got[first]})
        self._hold(instance, again, instance.plain(inputs | {"x": wanted[first]}))

    def _step(self, instance: Instance) -> None:
        start = floats(self._random, (1, 8))
        first = Track(instance.model.sequence({"s": start}), start)
        tracks = [first, Track(instance.model.sequence(), np.zeros_like(start))]
        self._step_alone(instance, first)
        way = self._random.integers(3)
        if way == 0:
            self._submit(instance, first.sequence, lambda inputs: first.advance(instance, inputs))
        elif way == 1:
            tracks.append(Track(first.sequence.fork(), first.state))
        else:
            first.sequence.reset()
            first.state = start
        self._step_together(instance, tracks)
        # A step shows the state that all before it have left.
        for track in tracks:
            self._step_alone(instance, track)

    def _step_alone(self, instance: Instance, track: Track) -> None:
        inputs, options = instance.service.some_inputs(self._random), self._some_options()
        with self._attempt(instance, options):
            got = track.sequence.run(inputs, **options)
            self._hold(instance, got, track.advance(instance, inputs))

    def _step_together(self, instance: Instance, tracks: list[Track]) -> None:
        inputs, options = only_x(self._random, (len(tracks), 8)), self._some_options()
        with self._attempt(instance, options):
            got = instance.model.run_sequences([t.sequence for t in tracks], inputs, **options)
            rows = zip(tracks, inputs["x"], strict=True)
            wanted = [track.advance(instance, {"x": row[None]})["y"] for track, row in rows]
            self._hold(instance, got, {"y": np.concatenate(wanted)})

    def _submit(
        self,
        instance: Instance,
        target: ortlane.Model | ortlane.Sequence,
        answer: Callable[[Arrays], Arrays],
    ) -> None:
        """Submits a few calls, cancels some, and asks `answer` about the others, in order."""
        calls = []
        for _ in range(self._random.integers(2, 9)):
            inputs, options = instance.service.some_inputs(self._random), self._some_options()
            lent = {name: value.copy() for name, value in inputs.items()}
            with self._attempt(instance, options):
                calls.append((inputs, options, target.submit(lent, **options)))
            for value in lent.values():
                value.fill(7)  # As a caller may, once its call has returned.
        cancelled = [self._one_in(4) and future.cancel() for _, _, future in calls]
        for (inputs, options, future), was_cancelled in zip(calls, cancelled, strict=True):
            try:
                with self._attempt(instance, options):
                    self._hold(instance, future.result(), answer(inputs))
            except CancelledError:
                assert was_cancelled, "A request was withdrawn unasked."

    def _one_in(self, count: int) -> bool:
        return bool(self._random.integers(count) == 0)

    def _some_options(self) -> dict[str, Any]:
        options: dict[str, Any] = {}
        if self._one_in(5):
            options["timeout"] = self._random.uniform(0, 5e-4)
        if self._one_in(5):
            options["when_full"] = "fail"
        return options

    @contextmanager
    def _attempt(self, instance: Instance, options: Mapping[str, Any]) -> Iterator[None]:
        try:
            yield
        except ortlane.Error as error:
            asked_for = {
                "closed": instance.closing,
                "timeout": "timeout" in options,
                "queue_full": "when_full" in options,
            }
            if not asked_for.get(error.code):
                raise

    def _hold(self, instance: Instance, got: Mapping[str, Any], wanted: Arrays) -> None:
        """The comparison comes later, so that a result which other calls overwrite is caught."""
        self._held.append((got, wanted, instance.service.name))
        self.check_held(HELD_RESULTS)
