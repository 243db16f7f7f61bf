"""A model as a deployment of Ray Serve."""

from collections.abc import Mapping, Sequence
from typing import Any

from ray import serve

from .._call import Results
from .._error import Error
from .._loading import Source
from ._worker import load_in_worker

__all__ = ["Deployment"]


class _Served:
    """Gives each request to the model at once, so that `max_batch` can merge them.

    Args:
        path: A file that every node can read, or its bytes.
        options: Those of `ortlane.Model`.
    """

    def __init__(self, path: Source, **options: Any) -> None:
        self._model = load_in_worker(path, options)
        self._loss: Error | None = None

    async def run(
        self,
        inputs: Mapping[str, object],
        *,
        outputs: Sequence[str] | None = None,
        timeout: float | None = None,
    ) -> Results:
        """As `Model.run`."""
        try:
            return await self._model.run_async(inputs, outputs=outputs, timeout=timeout)
        except Error as failure:
            if failure.code == "device_lost":
                self._loss = failure
            raise

    async def stats(self) -> Mapping[str, Any]:
        """Of the one replica that answers."""
        return self._model.stats()

    async def check_health(self) -> None:
        """Ray Serve replaces a replica that raises here. Only a new process gets a GPU back."""
        if self._loss is not None:
            raise self._loss


# Ray Serve's own limit is a handful of requests for each replica, which would starve the batches.
Deployment = serve.deployment(name="ortlane", max_ongoing_requests=1024)(_Served)
