"""Runs ortlane on the copy of ONNX Runtime inside Python's `onnxruntime` module, where it must.

That package has two copies: the module, and a library beside it. A provider in a library of its
own, such as CUDA, binds itself to whichever copy loads it first, and then fails some of the other
copy's models.
"""

import importlib
import importlib.util
import os
from pathlib import Path

from . import _core
from ._system import library_file


def share_runtime_with_providers() -> None:
    """Call it before the first load. It imports `onnxruntime` only if that has such a provider."""
    spec = importlib.util.find_spec("onnxruntime")
    if spec is None or spec.origin is None:
        return
    folder = Path(spec.origin).resolve().parent / "capi"
    chosen = Path(os.environ.get("ORTLANE_RUNTIME") or folder).resolve()
    providers = {file.name for file in folder.glob(library_file("onnxruntime_providers_*"))}
    providers.discard(library_file("onnxruntime_providers_shared"))
    if providers and folder in (chosen, chosen.parent):
        share_runtime()


def share_runtime() -> None:
    options = importlib.import_module("onnxruntime").SessionOptions()
    options.register_custom_ops_library(_core.__file__)
