"""Spells keyword options as the text that the library parses and checks."""

import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta

import numpy as np

from ._error import Error
from ._values import dense

#: An option's name, a key if the option is a map, and the text. A constant is an array instead.
Setting = tuple[str, str] | tuple[str, str, object]


def settings(**options: object) -> list[Setting]:
    """One for each value, and for each entry of a mapping or list. None is left out."""
    return [each for name, value in options.items() for each in _entries(name, value)]


def _entries(name: str, value: object) -> Iterator[Setting]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield name, _spell(key), _constant(key, item) if name == "constants" else _spell(item)
    elif isinstance(value, Iterable) and not isinstance(value, str | bytes):
        yield from ((name, _spell(item)) for item in value)
    elif value is not None:
        yield name, _spell(value)


def _spell(value: object) -> str:
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Iterable):
        return ",".join(map(_spell, value))
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    return "none" if value is None else str(value)


def _constant(name: object, value: object) -> object:
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O" and not all(isinstance(item, str) for item in array.flat):
            raise ValueError("It must be a number, or a list or array of them.")
        return dense(array, np.dtype(np.float64))
    except (TypeError, ValueError) as reason:
        message = f'The entry "{name}" of constants cannot be used. {reason}'
        raise Error("invalid_argument", message) from reason
