"""Loads a model within what Ray has given a worker."""

import os
from typing import Any

from .._loading import Source
from .._model import Model


def load_in_worker(source: Source, options: dict[str, Any]) -> Model:
    # Ray puts the worker's share of the cores here. ONNX Runtime would take them all, in each.
    share = os.environ.get("OMP_NUM_THREADS", "")
    if share.isdecimal():
        options = {"threads": int(share), **options}
    return Model(source, **options)
