"""Passes the library's messages to `logging`, on whichever thread next leaves the library."""

import logging

from . import _core

_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR)
_LOGGERS = {
    "ortlane": logging.getLogger("ortlane"),
    "onnxruntime": logging.getLogger("ortlane.onnxruntime"),
}
# Or `logging` would print warnings in a program that has not asked for them.
_LOGGERS["ortlane"].addHandler(logging.NullHandler())


def forward_log() -> None:
    """Call it before each load. Debugging costs time, so it is sent only if it is wanted then."""
    debugging = any(logger.isEnabledFor(logging.DEBUG) for logger in _LOGGERS.values())
    _core.forward_log(_receive, _LEVELS.index(logging.DEBUG if debugging else logging.INFO))


def _receive(level: int, source: str, message: str) -> None:
    _LOGGERS[source].log(_LEVELS[level], "%s", message)
