"""One caller's recurrent state."""

from collections.abc import Mapping

from . import _core
from ._call import Results
from ._runnable import Runnable


class Sequence(Runnable):
    """One caller's recurrent state, kept on the device. `Model.sequence` makes one.

    Each `run`, `submit` or `run_async` is one step. Its inputs leave out the state, and its results
    have the state only if `outputs` asks for it. A step that fails leaves the state as it was.
    Any thread may call any method, and calls take effect in the order in which they were made.
    """

    __module__ = "ortlane"

    _native: _core.Sequence

    def __init__(self, source: Runnable, native: _core.Sequence) -> None:
        self._native = native
        self._model = source._model
        self._feeds = source._feeds
        self._when_full = source._when_full

    def state(self) -> Results:
        """A host copy of the state, by input name, for `reset` or `Model.sequence`.

        Zeros whose shape the first step has yet to show are left out.
        """
        return self._native.state()

    def fork(self) -> "Sequence":
        """A new sequence that starts where this one is now."""
        return Sequence(self, self._native.fork())

    def reset(self, state: Mapping[str, object] | None = None) -> None:
        """Goes back to the sequence's start, but for the parts of the state that `state` gives."""
        self._native.reset(self._ready("state", state))

    def close(self) -> None:
        """Waits for the submitted steps, and frees the state. It may be called again."""
        self._native.close()

    def __enter__(self) -> "Sequence":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
