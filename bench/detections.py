"""A YOLOv8 detector's boxes in NumPy, and whether two detectors found the same ones.

A prediction is the raw output for one frame, [4 + classes, anchors]. Two right implementations
round it differently. That moves a score across the threshold, or swaps two overlapping boxes whose
scores nearly tie. `count_faults` allows such differences, and no others.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

SCORE_THRESHOLD, IOU_THRESHOLD, MAX_DETECTIONS = 0.25, 0.45, 300
# Between two predictions. With the zoo's model, rounding to float16 after each node or only after
# each activation moves a box by 0.75 pixels of the model's input, and a score by 0.005.
PIXEL_TOLERANCE, SCORE_TOLERANCE, IOU_TOLERANCE = 3, 0.02, 0.02


class Detections(NamedTuple):
    boxes: Array
    scores: Array
    classes: Array

    def take(self, chosen: Array) -> "Detections":
        return Detections(*(each[chosen] for each in self))


def as_integers(values: Array) -> Array:
    """The same bits. Floats that are not negative keep their order."""
    return values.view(f"i{values.itemsize}")


def corners_of(rows: Array) -> Array:
    return np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])


def rows_above(prediction: Array, threshold: float) -> Array:
    """The anchors with such a score. Only they are converted, since NumPy is slow at float16."""
    best = as_integers(prediction[4:]).max(axis=0).view(prediction.dtype)
    return prediction[:, best.astype(np.float32) > threshold].T.astype(np.float32)


def overlaps(box: Array, others: Array) -> Array:
    """The intersection over the union, of corners."""
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    common = sides.clip(0).prod(axis=1)
    areas = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1)
    return np.asarray(common / np.maximum(areas - common, 1e-9))


def suppress(prediction: Array) -> Detections:
    """Non-maximum suppression of each anchor's best class."""
    rows = rows_above(prediction, SCORE_THRESHOLD)
    corners, scores, classes = corners_of(rows), rows[:, 4:].max(axis=1), rows[:, 4:].argmax(axis=1)
    order = np.argsort(-scores, kind="stable")
    kept: list[int] = []
    while order.size and len(kept) < MAX_DETECTIONS:
        best, order = order[0], order[1:]
        kept.append(best)
        apart = overlaps(corners[best], corners[order]) <= IOU_THRESHOLD
        order = order[apart | (classes[order] != classes[best])]
    return Detections(corners, scores, classes).take(np.array(kept, int))


def matches(one: Detections, other: Detections, pixels: float) -> Array:
    """At [i, j]: whether box i of `one` is box j of `other`, within the tolerances."""
    return np.asarray(
        (np.abs(one.boxes[:, None] - other.boxes) <= pixels).all(axis=2)
        & (np.abs(one.scores[:, None] - other.scores) <= SCORE_TOLERANCE)
        & (one.classes[:, None] == other.classes)
    )


def count_faults(
    found: Detections,
    prediction: Array,
    to_frame: Callable[[Detections], Detections],
    pixels: float,
) -> dict[str, int]:
    """How `found` differs from what `suppress` gives for any prediction close to this one.

    `found` and the tolerance `pixels` are in the frame's coordinates.
    """
    threshold = found.scores[-1] if len(found.scores) == MAX_DETECTIONS else SCORE_THRESHOLD
    rows = rows_above(prediction, threshold - SCORE_TOLERANCE)
    may_be_best = rows[:, 4:] >= rows[:, 4:].max(axis=1, keepdims=True) - 2 * SCORE_TOLERANCE
    anchors, classes = np.nonzero(may_be_best & (rows[:, 4:] > threshold - SCORE_TOLERANCE))
    boxes, scores = corners_of(rows)[anchors], rows[anchors, 4 + classes]
    must_pass = (scores > threshold + SCORE_TOLERANCE) & (may_be_best.sum(axis=1) == 1)[anchors]
    # Clipping to the frame can make several candidates look alike. Any of them may be the source.
    sources = matches(found, to_frame(Detections(boxes, scores, classes)), pixels)

    # At [i, j]: what candidate i does to candidate j, if i is kept.
    overlap = np.array([overlaps(box, boxes) for box in boxes]).reshape(len(boxes), len(boxes))
    overlap *= classes[:, None] == classes
    may_be_better = scores[:, None] >= scores - 2 * SCORE_TOLERANCE
    may_suppress = may_be_better & (overlap > IOU_THRESHOLD - IOU_TOLERANCE)
    may_coexist = overlap <= IOU_THRESHOLD + IOU_TOLERANCE

    kept, has_source = sources.any(axis=0), sources.any(axis=1)
    compatible = sources[has_source] @ may_coexist @ sources[has_source].T
    return {
        "stray": int((~has_source).sum()),
        "missing": int((must_pass & ~kept & ~may_suppress[kept].any(axis=0)).sum()),
        "unsuppressed": int(np.tril(~compatible, -1).any(axis=1).sum()),
    }


def are_equal(one: Detections, other: Detections) -> bool:
    """In the same order. The corners may differ by float32's rounding on the way to the frame."""
    return (
        np.array_equal(one.scores, other.scores)
        and np.array_equal(one.classes, other.classes)
        and np.allclose(one.boxes, other.boxes, rtol=0, atol=0.01)
    )
