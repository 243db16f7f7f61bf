"""What a model says about itself."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class Port:
    """An input or output, as the model declares it.

    Attributes:
        type: In ONNX's notation, such as "tensor(float)" or "seq(map(string,tensor(float)))".
        kind: "none" for what ortlane cannot carry: sparse and opaque values.
        dtype: Of a tensor, of a sequence's tensors, or of a map's values. Strings are `object`.
        key_dtype: Of a map, or of a sequence's maps.
        shape: For each axis a size, a name or None. None when the rank is not stated.
        optional: Whether the input may be left out.
    """

    name: str
    type: str
    kind: Literal["tensor", "sequence", "map", "none"]
    dtype: np.dtype[Any] | None
    key_dtype: np.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None
    optional: bool


@dataclass(frozen=True)
class Metadata:
    """The model file's own description. `custom` holds its `metadata_props`."""

    producer: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom: dict[str, str]
