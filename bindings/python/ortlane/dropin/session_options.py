"""Turns `onnxruntime.SessionOptions` into options of `ortlane.Model`."""

import contextlib
from typing import Any

from . import config_keys
from .fallback import NeedsStockError
from .recording import calls_on
from .stock import native

_OPTIMIZATION = {
    "ORT_DISABLE_ALL": "none",
    "ORT_ENABLE_BASIC": "basic",
    "ORT_ENABLE_EXTENDED": "extended",
    "ORT_ENABLE_LAYOUT": "layout",
    "ORT_ENABLE_ALL": "all",
}
_NEED_STOCK = ("enable_profiling", "optimized_model_filepath", "use_deterministic_compute")
_SPEED_ONLY = (
    "enable_cpu_mem_arena",
    "enable_mem_pattern",
    "enable_mem_reuse",
    "execution_mode",
    "execution_order",
    "inter_op_num_threads",
    "use_per_session_threads",
)


def translate(given: Any, from_bytes: bool, notices: list[str]) -> dict[str, Any]:
    """Adds a notice for each override. Raises `NeedsStockError` for what cannot be honoured."""
    for name in _NEED_STOCK:
        if getattr(given, name):
            raise NeedsStockError(f"SessionOptions.{name} is set")
    if given.has_providers():
        raise NeedsStockError("the SessionOptions have providers of their own")
    defaults = native.SessionOptions()
    notices += [
        f"SessionOptions.{name} affects only speed and memory, and is ignored."
        for name in _SPEED_ONLY
        if getattr(given, name, None) != getattr(defaults, name, None)
    ]
    options: dict[str, Any] = {
        "optimization": _OPTIMIZATION[given.graph_optimization_level.name],
        "threads": given.intra_op_num_threads,
        "dimensions": {},
        "custom_ops": [],
    }
    keys = set(config_keys.KNOWN)
    for method, arguments in calls_on(given):
        if method == "add_session_config_entry":
            keys.add(arguments[0])
        elif method == "add_free_dimension_override_by_name":
            options["dimensions"][arguments[0]] = int(arguments[1])
        elif method == "register_custom_ops_library":
            options["custom_ops"].append(arguments[0])
        else:
            raise NeedsStockError(f"SessionOptions.{method} was called")
    config = options["session_config"] = _read_config(given, keys, notices)
    if from_bytes and config.get(config_keys.EXTERNAL_DATA_FOLDER):
        options["base_dir"] = config.pop(config_keys.EXTERNAL_DATA_FOLDER)
    return options


def _read_config(given: Any, keys: set[str], notices: list[str]) -> dict[str, str]:
    config = {}
    for key in sorted(keys):
        with contextlib.suppress(RuntimeError):  # The key is not set.
            config[key] = given.get_session_config_entry(key)
    for key in sorted(config.keys() & (config_keys.NEED_STOCK | config_keys.OVERRIDDEN)):
        if config.pop(key) in ("", "0"):
            continue
        if key in config_keys.NEED_STOCK:
            raise NeedsStockError(f"the session config entry {key} is set")
        notices.append(f"The session config entry {key} affects only memory, and is ignored.")
    return config
