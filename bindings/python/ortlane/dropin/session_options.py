"""Turns `onnxruntime.SessionOptions` into options of `ortlane.Model`."""

import contextlib
from typing import Any, NamedTuple

from . import config_keys, probes
from .fallback import NeedsStockError
from .outline import Outline
from .recording import calls_on
from .stock import DETAILED_LOGS, native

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
)


# The probes and `has_providers` find what these did. The last two concern only precompiled models,
# which ortlane does not load.
_FOUND_OTHERWISE = {
    "add_external_initializers",
    "add_external_initializers_from_files_in_memory",
    "add_free_dimension_override_by_denotation",
    "add_free_dimension_override_by_name",
    "add_initializer",
    "set_load_cancellation_flag",
    "clear_ep_context_data_read_func",
    "set_ep_context_data_read_func",
}
_NOTHING = Outline([], [], [], [], [], "", "")


class Translation(NamedTuple):
    """`SessionOptions` as they were at a load."""

    options: dict[str, Any]
    """For `ortlane.Model`."""
    notices: list[str]
    copy: Any


def translate(given: Any, outline: Outline | None, from_bytes: bool) -> Translation:
    """Raises `NeedsStockError` for what cannot be honoured. `given` may be None."""
    if given is None:
        given = native.get_default_session_options()
    _check_attributes(given)
    defaults = native.SessionOptions()
    notices = [
        f"SessionOptions.{name} affects only speed and memory, and is ignored."
        for name in _SPEED_ONLY
        if getattr(given, name) != getattr(defaults, name)
    ]
    keys, libraries = set(config_keys.KNOWN), []
    for method, arguments in calls_on(given):
        if method == "add_session_config_entry":
            keys.add(arguments[0])
        elif method == "register_custom_ops_library":
            libraries.append(arguments[0])
        elif method not in _FOUND_OTHERWISE:
            raise NeedsStockError(f"SessionOptions.{method} was called")
    config = _read_config(given, keys, notices)
    found = probes.examine(given, outline or _NOTHING)
    options: dict[str, Any] = {
        "optimization": _OPTIMIZATION[given.graph_optimization_level.name],
        "threads": given.intra_op_num_threads,
        "dimensions": found.dimensions,
        "custom_ops": libraries,
        "session_config": config,
    }
    if from_bytes and config.get(config_keys.EXTERNAL_DATA_FOLDER):
        options["base_dir"] = config.pop(config_keys.EXTERNAL_DATA_FOLDER)

    copy = found.options
    for library in libraries:  # ONNX Runtime's copy lacks their operators.
        copy.register_custom_ops_library(library)
    return Translation(options, notices, copy)


def config_entry(given: Any, key: str) -> str:
    """Empty if it is not set, or if `given` is None."""
    try:
        return "" if given is None else str(given.get_session_config_entry(key))
    except RuntimeError:
        return ""


def load_is_cancelled(given: Any) -> bool:
    """Another thread may call `set_load_cancellation_flag` during a load."""
    calls = [] if given is None else calls_on(given)
    flags = [call.arguments[0] for call in calls if call.method == "set_load_cancellation_flag"]
    return bool(flags and flags[-1])


def _check_attributes(given: Any) -> None:
    for name in _NEED_STOCK:
        if getattr(given, name):
            raise NeedsStockError(f"SessionOptions.{name} is set")
    if not given.use_per_session_threads:
        raise NeedsStockError("SessionOptions.use_per_session_threads asks for the global pool")
    if given.log_severity_level in DETAILED_LOGS:
        raise NeedsStockError("SessionOptions.log_severity_level asks for ONNX Runtime's own log")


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
