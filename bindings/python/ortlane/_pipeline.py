"""Models in a chain."""

from collections.abc import Iterable
from typing import Any

from . import _core
from ._call import WhenFull, each_a
from ._model import Model
from ._options import settings


class Pipeline(Model):
    """Models in a chain, whose values stay on the device between them. It is a `Model`.

    An input is fed by what `wires` says, else by the latest earlier output of its name, else by the
    caller. The pipeline shares its models' weights, and goes on working after they close.

    Args:
        models: Loaded models, in the order in which they run.
        options: `wires`, such as `{"1.x": "0.y"}`, which feeds the input x of the second model from
            the output y of the first, or `{"1.x": "caller.z"}`, which makes it the pipeline's own
            input z. And the options of `Model` that say how calls are scheduled, such as `graphs`,
            `lanes`, `memory_limit`, `max_queue`, `max_batch`, `pad` and `state`.
            Options of loading, such as `device`, belong to the models.
        when_full: What a request does at a full queue.
    """

    __module__ = "ortlane"

    def __init__(
        self, models: Iterable[Model], *, when_full: WhenFull = "wait", **options: Any
    ) -> None:
        natives = [model._native for model in each_a(Model, "models", models)]
        self._adopt(_core.Model.chain(natives, settings(when_full=when_full, **options)), when_full)
