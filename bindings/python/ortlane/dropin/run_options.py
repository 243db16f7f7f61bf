"""What `onnxruntime.RunOptions` ask of a call."""

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from .. import CancelToken, Error
from . import probes
from .errors import as_ort_error
from .fallback import NeedsStockError
from .recording import Call, watch_setters
from .stock import DETAILED_LOGS, native

_SHRINK = "memory.enable_memory_arena_shrinkage"


@dataclass
class Settings:
    """Of one `RunOptions`. Reading them costs more than a small model's run, so they are kept."""

    shrinks: bool = False
    needs_stock: str = ""
    cancel: CancelToken = field(default_factory=CancelToken)
    """Setting `terminate` cancels it, and puts a new one in its place."""


_settings: WeakKeyDictionary[Any, Settings] = WeakKeyDictionary()


def begin(options: Any) -> tuple[CancelToken, bool]:
    """A call's token, and whether it shrinks. Raises if it must fail or go to ONNX Runtime."""
    settings = _settings.get(options) or _first_sight(options)
    cancel = settings.cancel  # Taken first, so that no moment of `terminate` is missed.
    if options.terminate:
        raise terminated()
    if settings.needs_stock:
        raise NeedsStockError(settings.needs_stock)
    if options.log_severity_level in DETAILED_LOGS:
        raise NeedsStockError("RunOptions.log_severity_level asks for ONNX Runtime's own log")
    return cancel, settings.shrinks


def terminated() -> Error:
    """Programs tell this failure from others by ONNX Runtime's words."""
    return as_ort_error(Error("cancelled", "Exiting due to terminate flag being set to true."))


def _first_sight(options: Any) -> Settings:
    if not isinstance(options, native.RunOptions):
        raise TypeError(f"run_options must be RunOptions or None, not {type(options).__name__}.")
    settings = Settings(_shrinks(options))
    if probes.has_adapter(options):
        settings.needs_stock = "RunOptions.add_active_adapter was called"
    return _settings.setdefault(options, settings)


def _shrinks(options: Any) -> bool:
    try:
        return bool(options.get_run_config_entry(_SHRINK))
    except RuntimeError:  # The key is not set.
        return False


def _on_call(options: Any, call: Call) -> None:
    if call.method == "add_run_config_entry":
        if call.arguments[0] == _SHRINK and options in _settings:
            _settings[options].shrinks = _shrinks(options)
    else:
        _settings.setdefault(
            options, Settings()
        ).needs_stock = f"RunOptions.{call.method} was called"


def _set_terminate(options: Any, value: bool) -> None:
    _terminate.fset(options, value)
    if value and (settings := _settings.get(options)):
        cancel, settings.cancel = settings.cancel, CancelToken()
        cancel.cancel()


_terminate = native.RunOptions.terminate
native.RunOptions.terminate = _terminate.setter(_set_terminate)
watch_setters(native.RunOptions, _on_call)
