"""Preprocessors, which make one of a model's inputs from something smaller, on the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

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
        size: The height and width to which frames of any size are resized. The attributes below
            need it. A call may then ask for the outputs `NAME.scale` and `NAME.offset`.
        fit: Stretch each axis on its own, show the whole frame between bars, or show its centre.
        sampling: As OpenCV's `INTER_LINEAR` or `INTER_NEAREST`.
        fill: The grey level of a letterbox's bars.
        antialias: Shrinks as Pillow does, instead of as OpenCV does.
    """

    __module__ = "ortlane"

    mean: float | Sequence[float] = 0.0
    std: float | Sequence[float] = 1.0
    bgr: bool = False
    size: tuple[int, int] | None = None
    fit: Literal["stretch", "letterbox", "crop"] = "stretch"
    sampling: Literal["bilinear", "nearest"] = "bilinear"
    fill: int = 114
    antialias: bool = False

    def __str__(self) -> str:
        """As the command line spells it."""
        text = f"image:mean={_spell(self.mean)}:std={_spell(self.std)}:bgr={int(self.bgr)}"
        if self.size is not None:
            text += f":size={_spell(self.size)}"
        for name in ("fit", "sampling", "fill"):
            if getattr(self, name) != getattr(Image, name):
                text += f":{name}={getattr(self, name)}"
        return f"{text}:antialias" if self.antialias else text


def _spell(numbers: float | Sequence[float]) -> str:
    return ",".join(map(str, np.ravel(numbers).tolist()))


Preprocessor = BitPlanes | Image | str
