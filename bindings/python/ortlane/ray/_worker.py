"""Loads a model within what Ray has given a worker."""

import os
import sys
from typing import Any

from .._loading import Source
from .._model import Model


def load_in_worker(source: Source, options: dict[str, Any]) -> Model:
    # Ray puts the worker's share of the cores here. ONNX Runtime would take them all, in each.
    share = os.environ.get("OMP_NUM_THREADS", "")
    if share.isdecimal():
        options = {"threads": int(share), **options}
    # Ray hides no GPU from a worker that has been given none, so all of those would take the first.
    if options.get("device", "auto") == options.get("provider", "auto") == "auto" and _has_no_gpu():
        options = {**options, "device": "cpu"}
    return Model(source, **options)


def _has_no_gpu() -> bool:
    """Whether this is a worker of Ray's, and has been given no GPU."""
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized():
        return False
    context = ray.get_runtime_context()
    is_worker = context.get_actor_id() is not None or context.get_task_id() is not None
    return is_worker and not context.get_accelerator_ids().get("GPU")
