"""Gives memory back for calls that ask for arena shrinkage, as some programs do at every call."""

import contextlib
import time
import weakref
from threading import Lock, Timer

from .. import Error, Model

# A trim frees buffers that the next call must allocate and pin again, which takes many calls' time.
PAUSE_SECONDS = 1.0
LONGEST_DELAY_SECONDS = 10.0


class Shrinker:
    """Trims after a lone request at once, and after a series when it pauses or has gone on long."""

    def __init__(self, model: Model) -> None:
        self._model = weakref.ref(model)
        self._lock = Lock()
        self._asked = self._trimmed = -float("inf")
        self._waiting = False

    def request(self) -> None:
        with self._lock:
            now = time.monotonic()
            alone = now - self._asked >= PAUSE_SECONDS
            due = alone or now - self._trimmed >= LONGEST_DELAY_SECONDS
            self._asked = now
            if due:
                self._trimmed = now
            elif not self._waiting:
                self._wait(PAUSE_SECONDS)
        if due:
            self._trim()

    def _wait(self, seconds: float) -> None:
        self._waiting = True
        timer = Timer(seconds, self._after_wait)
        timer.daemon = True
        timer.start()

    def _after_wait(self) -> None:
        with self._lock:
            now = time.monotonic()
            if (left := self._asked + PAUSE_SECONDS - now) > 0:
                self._wait(left)
                return
            self._waiting, self._trimmed = False, now
        with contextlib.suppress(Error):  # A lost device is reported to the next call.
            self._trim()

    def _trim(self) -> None:
        if (model := self._model()) is not None:
            model.trim()
