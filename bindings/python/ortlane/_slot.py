"""Input buffers that the caller fills in place."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from types import MappingProxyType
from typing import Any

from numpy.typing import NDArray

from . import _core
from ._call import Call, Results, WhenFull
from ._error import Error
from ._futures import future_of
from ._streams import Stream


class Slot:
    """Input buffers to fill in place, again and again. `Model.slot` makes one.

    On a GPU they are pinned, so a run makes no host copy. They start as zeros.
    """

    __module__ = "ortlane"

    def __init__(self, model: _core.Model, slot: _core.Slot) -> None:
        self._parts: tuple[_core.Model, _core.Slot] | None = (model, slot)
        self._views = slot.views()

    @property
    def inputs(self) -> Mapping[str, NDArray[Any]]:
        """A writable array for each input. One that is kept stays valid after `close`."""
        self._open_parts()
        return MappingProxyType(self._views)

    def run(
        self,
        rows: int | None = None,
        *,
        outputs: Sequence[str] | None = None,
        into: Mapping[str, object] | None = None,
        keep_on_device: bool = False,
        stream: Stream | None = None,
        timeout: float | None = None,
        when_full: WhenFull | None = None,
        cancel: _core.CancelToken | None = None,
    ) -> Results:
        """As `Model.run`, on the first `rows` of each input whose first dimension is open.

        A buffer in `into` may have more rows. Its first `rows` are written, and the result is the
        whole buffer.
        """
        model, slot = self._open_parts()
        call = Call(model, outputs, into, keep_on_device, stream, timeout, when_full, cancel)
        try:
            return call.with_buffers(slot.run(call.options, rows))
        finally:
            call.end()

    def submit(
        self,
        rows: int | None = None,
        *,
        outputs: Sequence[str] | None = None,
        into: Mapping[str, object] | None = None,
        keep_on_device: bool = False,
        stream: Stream | None = None,
        timeout: float | None = None,
        when_full: WhenFull | None = None,
        cancel: _core.CancelToken | None = None,
    ) -> Future[Results]:
        """As `Model.submit`, but the buffers must stay unchanged until the future is done."""
        model, slot = self._open_parts()
        call = Call(model, outputs, into, keep_on_device, stream, timeout, when_full, cancel)
        return future_of(slot.submit(call.options, rows), call)

    def close(self) -> None:
        """Gives the buffers back, once no array and no submitted request uses them."""
        self._parts = None
        self._views = {}

    def __enter__(self) -> "Slot":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open_parts(self) -> tuple[_core.Model, _core.Slot]:
        if (parts := self._parts) is None:
            raise Error("closed", "The slot is closed. Ask the model for another.")
        return parts
