"""Postprocessors, which make something smaller of one of a model's outputs, on the device."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Boxes:
    """Non-maximum suppression of a detector's output.

    A call gets `NAME.boxes`, float32 [batch, max_detections, 4] as left, top, right and bottom,
    with `NAME.scores`, `NAME.classes` and `NAME.count`. Behind an `Image` with a size, the boxes
    are in the frame's pixels.

    Attributes:
        score_threshold: A candidate's score must be above it.
        iou_threshold: A better box suppresses one that overlaps it by more.
        max_detections: The best so many are kept.
        best_class: Only an anchor's best class is a candidate.
        across_classes: Boxes suppress those of other classes too.
        layout: [batch, 4 + classes, anchors] for "yolov8", and [batch, anchors, 5 + classes] for
            "yolov5".
    """

    __module__ = "ortlane"

    score_threshold: float = 0.25
    iou_threshold: float = 0.45
    max_detections: int = 300
    best_class: bool = False
    across_classes: bool = False
    layout: Literal["yolov8", "yolov5"] = "yolov8"

    def __str__(self) -> str:
        """As the command line spells it."""
        return (
            f"boxes:score_threshold={self.score_threshold}:iou_threshold={self.iou_threshold}"
            f":max_detections={self.max_detections}:best_class={int(self.best_class)}"
            f":across_classes={int(self.across_classes)}:layout={self.layout}"
        )


Postprocessor = Boxes | str
