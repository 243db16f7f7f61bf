"""A model as a step of a Ray Data job."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._error import Error
from .._loading import Source
from .._signature import Port
from ._worker import load_in_worker

Columns = dict[str, NDArray[Any]]


class Predictor:
    """A class for `Dataset.map_batches`. Each of Ray's workers loads the model once.

    Columns named as the inputs become columns named as the outputs. Others, such as a row's key,
    pass through.

    Args:
        path: A file that every node can read, or its bytes.
        outputs: The outputs to compute. The default is all.
        options: Those of `ortlane.Model`.

    Attributes:
        model: The loaded model.
    """

    __module__ = "ortlane.ray"

    def __init__(self, path: Source, *, outputs: Sequence[str] | None = None, **options: Any):
        self.model = load_in_worker(path, options)
        self._outputs = outputs

    def __call__(self, batch: Mapping[str, NDArray[Any]]) -> Columns:
        columns = dict(batch)
        rows = len(next(iter(columns.values()), ()))
        inputs = {
            port.name: _stacked(port, columns.pop(port.name))
            for port in self.model.inputs
            if port.name in columns
        }
        for name, result in self.model.run(inputs, outputs=self._outputs).items():
            if not isinstance(result, np.ndarray) or result.shape[:1] != (rows,):
                what = list(result.shape) if isinstance(result, np.ndarray) else "no tensor"
                raise Error(
                    "unsupported",
                    f"Output {name!r} is {what} for a batch of {rows} rows, so it cannot be a "
                    "column. Name the others in outputs.",
                )
            columns[name] = result
        return columns


def _stacked(port: Port, column: NDArray[Any]) -> NDArray[Any]:
    """Ray gives a column of lists, as Parquet has them, as an array of arrays."""
    column = np.asarray(column)
    if column.dtype != object or port.dtype == object or len(column) == 0:
        return column
    try:
        return np.stack([_stacked(port, row) if np.ndim(row) else row for row in column])
    except ValueError as reason:
        message = f"The rows of column {port.name!r} differ in shape. Pad them to one size."
        raise Error("invalid_argument", message) from reason
