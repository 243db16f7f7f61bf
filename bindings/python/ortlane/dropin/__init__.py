"""Drop-in replacements for `onnxruntime.InferenceSession`. See docs/drop-in.md."""

from .fallback import FallbackWarning
from .patch import Patch, patch_onnxruntime
from .session import InferenceSession

__all__ = ["FallbackWarning", "InferenceSession", "Patch", "patch_onnxruntime"]
