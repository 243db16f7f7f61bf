"""Finds where ONNX Runtime and NVIDIA's libraries are installed, without importing them."""

import os
import sys
import sysconfig
from pathlib import Path


def package_folders() -> list[Path]:
    """Never empty, because the library would then search other Python environments."""
    folders = [
        Path(entry).absolute()
        for entry in sys.path
        if isinstance(entry, str)
        and any(os.path.isdir(Path(entry, name)) for name in ("onnxruntime", "nvidia"))
    ]
    return folders or [Path(sysconfig.get_path("platlib"))]
