"""The parts of the `onnxruntime` package that the drop-in builds on. It has no type hints."""

from importlib import import_module
from typing import Any

try:
    onnxruntime: Any = import_module("onnxruntime")
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(
        "ortlane's drop-in needs the onnxruntime package. Install one: `pip install onnxruntime`, "
        'or for NVIDIA GPUs `pip install "onnxruntime-gpu[cuda,cudnn]"`.',
        name=missing.name,
    ) from missing

native: Any = import_module("onnxruntime.capi._pybind_state")
wrappers: Any = import_module("onnxruntime.capi.onnxruntime_inference_collection")

StockSession: Any = wrappers.InferenceSession
NativeBinding: Any = native.SessionIOBinding

HOST: Any = native.OrtDevice(native.OrtDevice.cpu(), native.OrtDevice.default_memory(), 0)

DETAILED_LOGS = (0, 1)  # The levels "verbose" and "info".

# The step of loading that makes `session._sess`, as it is before any patch.
create_stock_session = StockSession._create_inference_session
