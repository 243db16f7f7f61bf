"""What a model's file says, read before the model is loaded."""

import os
from dataclasses import dataclass
from pathlib import Path

from .. import Error, _core


@dataclass(frozen=True)
class Outline:
    """include/ortlane/outline.h describes the fields."""

    tensors: list[str]
    locations: list[str]
    files: list[str]
    dimension_names: list[str]
    denotations: list[str]
    random_node: str
    cache_node: str


def read_outline(source: Path | bytes, base_dir: str) -> Outline | None:
    """None for an `.ort` file, and for a model whose fault the load will go on to report."""
    path, content = ("", source) if isinstance(source, bytes) else (str(source), b"")
    try:
        fields = _core.read_outline(path, content, base_dir)
    except Error as failure:
        # Some releases of ONNX Runtime would read that file, as 1.24 does for a sparse initializer.
        if "outside the model's folder" in str(failure):
            raise
        return None
    return None if fields is None else Outline(**fields)


class Files:
    """A model's files as they were at its load, so that a second load cannot give another model."""

    def __init__(self, paths: list[str]) -> None:
        self._stamps = {path: _stamp(path) for path in paths}

    def check_unchanged(self, reason: object) -> None:
        for path, stamp in self._stamps.items():
            if _stamp(path) != stamp:
                message = (
                    f"The model must be loaded again, because {reason}, but {path!r} has changed "
                    "or gone since the session was made. Make a new session."
                )
                raise Error("invalid_model", message)


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
