"""Remembers the calls on `SessionOptions`, from the import of this module on."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from .stock import native


class Call(NamedTuple):
    method: str
    arguments: tuple[Any, ...]


_calls: WeakKeyDictionary[Any, list[Call]] = WeakKeyDictionary()


def calls_on(options: Any) -> list[Call]:
    """The setters that have been seen on these `SessionOptions`, in order."""
    return _calls.get(options, [])


def watch_setters(owner: type, on_call: Callable[[Any, Call], None]) -> None:
    """Has each method that changes an `owner` call back, including those of releases to come."""
    for name in dir(owner):
        method = getattr(owner, name)
        if callable(method) and not name.startswith(("_", "get_", "has_")):
            setattr(owner, name, _watched(name, method, on_call))


def _watched(
    name: str, method: Callable[..., Any], on_call: Callable[[Any, Call], None]
) -> Callable[..., Any]:
    @functools.wraps(method)
    def setter(self: Any, *arguments: Any, **keywords: Any) -> Any:
        result = method(self, *arguments, **keywords)
        on_call(self, Call(name, (*arguments, *keywords.values())))
        return result

    return setter


watch_setters(
    native.SessionOptions, lambda options, call: _calls.setdefault(options, []).append(call)
)
