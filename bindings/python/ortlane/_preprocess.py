"""Preprocessors, which make one of a model's inputs from something smaller, on the device."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class BitPlanes:
    """Feed `NAME.masks`, uint64 [batch, planes], and `NAME.values`, of the input's type.

    Element b of a plane is its value where bit b is set, least significant first, and else 0.
    """

    __module__ = "ortlane"

    def __str__(self) -> str:
        """As the command line spells it."""
        return "bit_planes"


@dataclass(frozen=True, kw_only=True)
class Image:
    """Feed uint8 [batch, height, width, channels]. The model gets `(x / 255 - mean) / std`, NCHW.

    Attributes:
        mean: One value for all channels, or one for each, in the order that the model takes them.
        std: Likewise.
        bgr: Reverses the three channels: BGR pixels for an RGB model, or the converse.
    """

    __module__ = "ortlane"

    mean: float | Sequence[float] = 0.0
    std: float | Sequence[float] = 1.0
    bgr: bool = False

    def __str__(self) -> str:
        """As the command line spells it."""
        mean, std = (",".join(map(str, np.ravel(each).tolist())) for each in (self.mean, self.std))
        return f"image:mean={mean}:std={std}:bgr={int(self.bgr)}"


Preprocessor = BitPlanes | Image | str
