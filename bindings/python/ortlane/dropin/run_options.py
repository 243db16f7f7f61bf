"""What `onnxruntime.RunOptions` ask of a call."""

from typing import Any
from weakref import WeakKeyDictionary

from .. import Error
from .errors import as_ort_error
from .fallback import NeedsStockError
from .recording import calls_on

_SHRINK = "memory.enable_memory_arena_shrinkage"

# Asking for an entry that is not set costs more than a small model's run, so each is asked once.
_shrinks: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()


def check(options: Any) -> None:
    """Raises if the call must fail, or must go to plain ONNX Runtime."""
    if options.terminate:
        # Programs tell this failure from others by ONNX Runtime's words.
        raise as_ort_error(Error("cancelled", "Exiting due to terminate flag being set to true."))
    for call in calls_on(options):
        raise NeedsStockError(f"RunOptions.{call.method} was called")


def asks_to_shrink(options: Any) -> bool:
    """Whether unused memory is to be given back after the call."""
    known = _shrinks.get(options)
    if known is None:
        try:
            known = bool(options.get_run_config_entry(_SHRINK))
        except RuntimeError:
            known = False
        _shrinks[options] = known
    return known
