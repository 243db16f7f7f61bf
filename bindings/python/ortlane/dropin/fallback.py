"""Saying so when something does not run where it was asked to."""

import sys
import warnings
from types import FrameType


class FallbackWarning(UserWarning):
    """A provider was skipped, or plain ONNX Runtime serves a session or a call."""


class NeedsStockError(Exception):
    """Only plain ONNX Runtime can do this. The text is the reason, as a clause."""


def warn(message: str) -> None:
    """Blames the first caller outside ortlane and onnxruntime."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and _package_of(frame) in ("ortlane", "onnxruntime"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FallbackWarning, stacklevel=level)


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
