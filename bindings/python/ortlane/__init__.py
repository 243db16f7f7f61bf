"""Runs ONNX models on ONNX Runtime, with the data path of an expert and the same answers."""

from typing import TYPE_CHECKING

from . import _system  # noqa: F401

# isort: split
from . import _core
from ._core import CancelToken, DeviceTensor
from ._error import Error, ErrorCode
from ._model import Model
from ._pipeline import Pipeline
from ._postprocess import Boxes
from ._preprocess import BitPlanes, Image
from ._report import (
    BatchingReport,
    EngineReport,
    Fallback,
    PlanReport,
    ReplicaReport,
    Report,
    RuntimeNode,
    TuningReport,
    TuningTrial,
    WeightsReport,
)
from ._sequence import Sequence
from ._signature import Metadata, Port
from ._slot import Slot

__version__: str = _core.version

# The drop-in's names are left out, so that `import *` works without onnxruntime.
__all__ = [
    "BatchingReport",
    "BitPlanes",
    "Boxes",
    "CancelToken",
    "DeviceTensor",
    "EngineReport",
    "Error",
    "ErrorCode",
    "Fallback",
    "Image",
    "Metadata",
    "Model",
    "Pipeline",
    "PlanReport",
    "Port",
    "ReplicaReport",
    "Report",
    "RuntimeNode",
    "Sequence",
    "Slot",
    "TuningReport",
    "TuningTrial",
    "WeightsReport",
]

if TYPE_CHECKING:
    from .dropin import InferenceSession as InferenceSession
    from .dropin import patch_onnxruntime as patch_onnxruntime
else:

    def __getattr__(name: str) -> object:
        # On first use, because the drop-in imports onnxruntime.
        if name not in ("InferenceSession", "patch_onnxruntime"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .dropin import InferenceSession, patch_onnxruntime

        globals().update(InferenceSession=InferenceSession, patch_onnxruntime=patch_onnxruntime)
        return globals()[name]
