"""Loads a model, and with the first one ONNX Runtime."""

import os
from collections.abc import Callable

from . import _core
from ._log import forward_log
from ._options import Setting
from ._packages import package_folders
from ._runtime import share_runtime_with_providers

Source = str | os.PathLike[str] | bytes | bytearray | memoryview
#: Gets the step, and the bytes or engines done and in all. False, or raising, ends the load.
Progress = Callable[[str, int, int], object]

_TELEMETRY_SWITCH = "ORT_DISABLE_TELEMETRY"

_runtime_started = False


def load(source: Source, settings: list[Setting], progress: Progress | None) -> _core.Model:
    global _runtime_started
    forward_log()
    for folder in package_folders():
        _core.add_package_folder(os.fsencode(folder))
    # ONNX Runtime's telemetry has a thread, for which a forked child waits for ever at its exit.
    switched = not _runtime_started and _TELEMETRY_SWITCH not in os.environ
    if switched:
        os.environ[_TELEMETRY_SWITCH] = "1"
    try:
        if not _runtime_started:
            share_runtime_with_providers()
        if isinstance(source, bytes | bytearray | memoryview):
            model = _core.Model.load_bytes(bytes(source), settings, progress)
        else:
            model = _core.Model.load(os.fsencode(source), settings, progress)
    finally:
        if switched:
            os.environ.pop(_TELEMETRY_SWITCH, None)
    _runtime_started = True
    return model
