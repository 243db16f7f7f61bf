"""The arguments of one call, made ready for the extension."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeVar

from . import _core
from ._error import Error
from ._signature import Port
from ._streams import Stream, hold_until_passed, stream_handle
from ._values import Converter

WhenFull = Literal["wait", "fail"]
Results = dict[str, Any]

_Item = TypeVar("_Item")
_CONVERSION_ERRORS = (ValueError, BufferError, OverflowError)


class Call:
    """Converts a call's options and inputs, and keeps what they borrow for long enough."""

    def __init__(
        self,
        model: _core.Model,
        outputs: Sequence[str] | None,
        into: Mapping[str, object] | None = None,
        keep_on_device: bool = False,
        stream: Stream | None = None,
        timeout: float | None = None,
        when_full: WhenFull | None = None,
        cancel: _core.CancelToken | None = None,
        overflow: bool = False,
    ) -> None:
        self.cancel = cancel
        self._model = model
        self._stream = None if stream is None else stream_handle(stream)
        self._converter = Converter(self._stream)
        self._into = {} if into is None else dict(by_name("into", into))
        self.options = _core.Call(
            outputs,
            {name: self._buffer(name, value) for name, value in self._into.items()} or None,
            bool(keep_on_device),
            self._stream,
            None if isinstance(stream, int) else stream,
            timeout,
            when_full,
            cancel,
            overflow,
        )

    def inputs(self, ports: Mapping[str, Port], given: Mapping[str, object]) -> dict[str, object]:
        ready = {}
        for name, value in by_name("inputs", given).items():
            try:
                ready[name] = self._converter.input(ports.get(name), value)
            except _CONVERSION_ERRORS as reason:
                message = f'Input "{name}" cannot be passed. {reason}'
                raise Error("invalid_argument", message) from reason
        return ready

    def with_buffers(self, results: Results) -> Results:
        results.update(self._into)
        return results

    def end(self) -> None:
        """Call this once the library has queued all of the call's work, or has failed."""
        # Without a stream the library has waited for the GPU.
        if self._stream is not None and self._converter.borrowed:
            hold_until_passed(self._model, self._stream, self._converter.borrowed)

    def _buffer(self, name: str, value: object) -> object:
        try:
            return self._converter.buffer(value)
        except _CONVERSION_ERRORS as reason:
            message = f'The buffer for output "{name}" cannot be used. {reason}'
            raise Error("invalid_argument", message) from reason


def by_name(what: str, given: Mapping[str, object]) -> Mapping[str, object]:
    if not isinstance(given, Mapping):
        message = f"{what} must be a dict with names as its keys, not {type(given).__name__}."
        raise Error("invalid_argument", message)
    return given


def each_a(kind: type[_Item], what: str, given: Iterable[_Item]) -> list[_Item]:
    """`given` as a list, once it is known to hold only instances of `kind`."""
    items = list(given) if isinstance(given, Iterable) else None
    if items is None or not all(isinstance(item, kind) for item in items):
        message = f"{what} must be a list of ortlane.{kind.__name__}, not {reprlib.repr(given)}."
        raise Error("invalid_argument", message)
    return items
