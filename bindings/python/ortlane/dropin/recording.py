"""Remembers the calls on `SessionOptions` and `RunOptions`, whose effects cannot be read back."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from .stock import native


class Call(NamedTuple):
    method: str
    arguments: tuple[Any, ...]


_calls: WeakKeyDictionary[Any, list[Call]] = WeakKeyDictionary()


def calls_on(options: Any) -> list[Call]:
    """The setters that were called on this object under the patch, in order."""
    return _calls.get(options, [])


def recording_setters() -> Iterator[tuple[type, str, Callable[..., Any]]]:
    """(class, name, replacement) for every setter, including those of releases yet to come."""
    for owner in native.SessionOptions, native.RunOptions:
        for name in dir(owner):
            method = getattr(owner, name)
            if callable(method) and not name.startswith(("_", "get_", "has_")):
                yield owner, name, _recording(name, method)


def _recording(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def setter(self: Any, *arguments: Any, **keywords: Any) -> Any:
        result = method(self, *arguments, **keywords)
        # A run option's entry is set again and again, and can be read back.
        if name != "add_run_config_entry":
            _calls.setdefault(self, []).append(Call(name, (*arguments, *keywords.values())))
        return result

    return setter
