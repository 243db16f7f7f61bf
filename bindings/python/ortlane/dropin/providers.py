"""Turns a list of execution providers into the devices to try, in order."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .fallback import NeedsStockError
from .stock import native

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
TENSORRT = "TensorrtExecutionProvider"
AZURE = "AzureExecutionProvider"  # It runs no nodes, but leads the CPU wheel's list.

Providers = dict[str, dict[str, str]]
"""Each provider's options, in order of precedence."""

_GRAPH_OPTIONS = ("enable_cuda_graph", "trt_cuda_graph_enable")
_CALLERS_RESOURCES = ("user_compute_stream", "gpu_external_alloc", "gpu_external_free")
# Options that change no answer, each with a value that needs no notice.
_SPEED_ONLY = {
    "arena_extend_strategy": None,
    "do_copy_in_default_stream": "1",
    "has_user_compute_stream": "0",
    "use_ep_level_unified_stream": "0",
}
_NO_LIMIT = 2**63


class Choice(NamedTuple):
    """One way to load a model."""

    provider: str
    options: dict[str, Any]
    notices: list[str]


def choices(providers: Providers, skip: Callable[[str, str], None]) -> Iterator[Choice]:
    """Ends with the CPU, as ONNX Runtime's list does. Tells `skip` what it passes over, and why.

    Raises `NeedsStockError` on reaching a provider that works and that ortlane does not drive.
    """
    for name, options in providers.items():
        if name == CPU:
            break
        if name == AZURE:
            continue
        if reason := _why_unusable(name):
            skip(name, reason)
        elif name == CUDA:
            yield cuda_choice(options, graph_options(providers))
        else:
            raise NeedsStockError(f"{name} is asked for")
    notices = [f"The {CPU} option {key} is ignored." for key in providers.get(CPU, {})]
    yield Choice(CPU, {"device": "cpu"}, notices)


def cuda_choice(given: dict[str, str], graphs_asked_by: list[str]) -> Choice:
    for key in _CALLERS_RESOURCES:
        if given.get(key, "0") != "0":
            raise NeedsStockError(f"the {CUDA} option {key} is set")
    passed = {key: value for key, value in given.items() if key not in _GRAPH_OPTIONS}
    options: dict[str, Any] = {"device": f"cuda:{passed.pop('device_id', 0)}"}
    notices = [f"{key} means ortlane's graphs, which see new inputs." for key in graphs_asked_by]
    for key, usual in _SPEED_ONLY.items():
        if key in passed and _as_digit(passed.pop(key)) != usual:
            notices.append(
                f"The {CUDA} option {key} affects only speed and memory, and is ignored."
            )
    if passed.get("cudnn_conv_algo_search") == "EXHAUSTIVE":
        passed["cudnn_conv_algo_search"] = "HEURISTIC"
        notices.append(
            "cudnn_conv_algo_search is HEURISTIC, not EXHAUSTIVE, which searches again at every "
            "change of shape."
        )
    if passed.get("gpu_mem_limit", "").isdigit():
        limit = int(passed.pop("gpu_mem_limit"))
        if limit < _NO_LIMIT:
            options["memory_limit"] = limit
    return Choice(CUDA, {**options, "provider_options": passed}, notices)


def graph_options(providers: Providers) -> list[str]:
    """Those of ONNX Runtime's graph options that are on."""
    return [
        key
        for key in _GRAPH_OPTIONS
        if any(_as_digit(options.get(key, "0")) == "1" for options in providers.values())
    ]


def without_graphs(providers: Providers) -> Providers:
    """For a plain session, whose own graphs would ignore new inputs."""
    return {
        name: {key: value for key, value in options.items() if key not in _GRAPH_OPTIONS}
        for name, options in providers.items()
    }


def in_use(providers: Providers, chosen: str) -> Providers:
    """What `get_providers` and `get_provider_options` answer."""
    listed = [name for name in providers if name in (chosen, AZURE, CPU)]
    used: Providers = {name: {} for name in (*listed, CPU)}
    if chosen == CUDA:
        used[CUDA] = {"device_id": "0", **providers[CUDA]}
    return used


def _as_digit(value: str) -> str:
    return {"true": "1", "false": "0"}.get(value.lower(), value)


def _why_unusable(name: str) -> str:
    if name not in native.get_available_providers():
        is_plugin = any(device.ep_name == name for device in native.get_ep_devices())
        return "" if is_plugin else "the installed onnxruntime package does not have it."
    if name == TENSORRT:
        # The GPU wheel lists TensorRT whether or not its libraries are installed.
        try:
            native.register_tensorrt_plugins_as_custom_ops(native.SessionOptions(), {})
        except RuntimeError as failure:
            return f"its libraries do not load. {str(failure).strip()}"
    return ""
