"""Sends every new `onnxruntime.InferenceSession` through ortlane.

The class itself is changed, not the names that refer to it. That reaches each module that has
imported it, under any name, and each subclass, and `isinstance` stays true of older sessions.
"""

from __future__ import annotations

import threading
from typing import Any

from .opening import open_session
from .session import InferenceSession, check_options
from .stock import StockSession

_ABSENT = object()
_lock = threading.Lock()


class Patch:
    """What `patch_onnxruntime` returns. As a context manager it is undone at the end."""

    def __init__(self) -> None:
        self._originals: list[tuple[type, str, Any]] = []

    def undo(self) -> None:
        """Puts `onnxruntime` back as it was. Sessions made meanwhile stay on ortlane."""
        with _lock:
            while self._originals:
                owner, name, original = self._originals.pop()
                if original is _ABSENT:
                    delattr(owner, name)
                else:
                    setattr(owner, name, original)
            InferenceSession._patch_options = {}

    def __enter__(self) -> Patch:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def _apply(self, options: dict[str, Any]) -> None:
        with _lock:
            InferenceSession._patch_options = options
            if self._originals:
                return
            for owner, name, replacement in (
                (StockSession, "_create_inference_session", _create_inference_session),
                (StockSession, "report", InferenceSession.report),
                (StockSession, "stats", InferenceSession.stats),
            ):
                self._originals.append((owner, name, vars(owner).get(name, _ABSENT)))
                setattr(owner, name, replacement)


_patch = Patch()


def patch_onnxruntime(**options: Any) -> Patch:
    """Makes ortlane serve the sessions that any code creates from now on.

    The libraries' imports and `SessionOptions` may come earlier. `options` go to each
    `ortlane.Model`, as in `max_batch=64`. Calling it again only replaces them.
    """
    _patch._apply(check_options(options))
    return _patch


def _create_inference_session(
    self: Any, providers: Any, provider_options: Any, disabled_optimizers: Any = None
) -> None:
    if type(self) is StockSession:
        self.__class__ = InferenceSession
    options = InferenceSession._patch_options
    open_session(self, providers, provider_options, disabled_optimizers, options)
