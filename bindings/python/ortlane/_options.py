"""Spells keyword options as the text that the library parses and checks."""

import os
from collections.abc import Iterable, Mapping

from ._error import Error


def settings(**options: object) -> list[tuple[str, str]]:
    """One pair for each value, and for each entry of a mapping or list. None is left out."""
    return [(name, text) for name, value in options.items() for text in _entries(name, value)]


def _entries(name: str, value: object) -> list[str]:
    if value is None:
        return []
    if isinstance(value, Mapping):
        for key in value:
            if "=" in _spell(key):
                raise Error(
                    "invalid_argument", f'A key of {name} cannot hold "=", as {key!r} does.'
                )
        return [f"{_spell(key)}={_spell(item)}" for key, item in value.items()]
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [_spell(item) for item in value]
    return [_spell(value)]


def _spell(value: object) -> str:
    if isinstance(value, bytes | os.PathLike):
        return os.fsdecode(value)
    return str(int(value) if isinstance(value, bool) else value)
