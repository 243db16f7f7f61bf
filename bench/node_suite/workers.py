"""Worker processes that are replaced when a case crashes or hangs them."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any

from .cases import Case, canary
from .results import Result

MakeChecker = Callable[[str, Case, Callable[[str], None]], Any]

_STARTING = "start-up"
_START_SECONDS = 120
_FAILED_STARTS_TO_GIVE_UP = 3


def make_checker(
    device: str, case: Case, enter: Callable[[str], None], drop_in: bool = True
) -> Any:
    from .check import Checker  # Only workers load a runtime.

    return Checker(device, case, enter, drop_in)


def _serve(pipe: Connection, log: str, make: MakeChecker, device: str, first: Case) -> None:
    """Sends None when ready, the name of whoever is about to run, and a result for each case."""
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    try:
        checker = make(device, first, pipe.send)
        pipe.send(None)
        while True:
            pipe.send(checker.check(pipe.recv()))
    except Exception as failure:
        os.write(2, f"\n{type(failure).__name__}: {failure}".encode())
    # Tearing down a lost device may hang.
    os._exit(1)


class _Worker:
    def __init__(self, make: MakeChecker, device: str, first: Case) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.log = tempfile.NamedTemporaryFile()  # noqa: SIM115 (closed by `stop`)
        self.process = context.Process(
            target=_serve, args=(far_end, self.log.name, make, device, first), daemon=True
        )
        self.process.start()
        far_end.close()
        self.case: Case | None = None
        self.running = _STARTING
        self.due = time.monotonic() + _START_SECONDS

    def give(self, case: Case, seconds: float) -> None:
        self.case, self.running, self.due = case, "stock", time.monotonic() + seconds
        self.log.truncate(0)
        with contextlib.suppress(OSError):  # A dead worker shows at the next read.
            self.pipe.send(case)

    def stop(self) -> str:
        """Returns the exit status and the last that the process wrote."""
        self.process.kill()
        self.process.join(1)
        self.pipe.close()
        with self.log:
            words = " ".join(self.log.read().decode(errors="replace").split())
        return f"exit status {self.process.exitcode}. {words[-500:]}".strip()


class Pool:
    """Starts its workers at once, so that they load their libraries while the cases are made."""

    def __init__(self, device: str, jobs: int, make: MakeChecker = make_checker) -> None:
        self._recipe = (make, device, canary())
        self._workers = [_Worker(*self._recipe) for _ in range(jobs)]
        self._failed_starts = 0

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.process.kill()
        for worker in self._workers:
            worker.stop()

    def run(
        self, cases: Iterable[Case], deadline: float = float("inf"), case_seconds: float = 30
    ) -> Iterator[Result]:
        """Yields results as they come, until `time.monotonic()` reaches the deadline."""
        waiting = deque(cases)
        while time.monotonic() < deadline:
            for worker in self._workers:
                if waiting and worker.case is None and worker.running != _STARTING:
                    worker.give(waiting.popleft(), case_seconds)
            if not waiting and all(worker.case is None for worker in self._workers):
                return
            ready = wait([worker.pipe for worker in self._workers], timeout=0.2)
            for worker in list(self._workers):
                if worker.pipe in ready:
                    yield from self._read(worker)
                elif time.monotonic() > worker.due:
                    yield from self._replace(worker, "hung")

    def _read(self, worker: _Worker) -> Iterator[Result]:
        try:
            message = worker.pipe.recv()
        except (EOFError, OSError):
            yield from self._replace(worker, "died")
            return
        if isinstance(message, str):
            worker.running = message
            return
        self._failed_starts = 0
        worker.case, worker.running, worker.due = None, "", float("inf")
        if message is not None:
            yield message

    def _replace(self, worker: _Worker, fate: str) -> Iterator[Result]:
        self._workers.remove(worker)
        detail = f"{fate}, {worker.stop()}"
        if worker.case is not None:
            yield Result(worker.case.name, "crashed", detail, running=worker.running)
        elif worker.running == _STARTING:
            self._failed_starts += 1
            if self._failed_starts >= _FAILED_STARTS_TO_GIVE_UP:
                raise RuntimeError(f"Workers do not start. The last one {detail}")
        self._workers.append(_Worker(*self._recipe))
