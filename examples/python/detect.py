"""Finds objects in image files. Resizing, the model and NMS all run on the model's device.

Usage: detect.py MODEL IMAGE...
MODEL is a YOLOv8 or YOLO11 detector, exported for 640 x 640 pixels. The images may have any sizes.
"""

import sys
from concurrent.futures import Future
from typing import Any

import numpy as np
import ortlane
from PIL import Image, ImageOps

INPUT, OUTPUT = "images", "output0"


def load(path: str) -> ortlane.Model:
    return ortlane.Model(
        path,
        preprocess={INPUT: ortlane.Image(size=(640, 640), fit="letterbox")},
        postprocess={OUTPUT: ortlane.Boxes(best_class=True)},
        max_batch=8,
    )


def submit(model: ortlane.Model, path: str) -> Future[Any]:
    with Image.open(path) as image:
        frame = np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    return model.submit({INPUT: frame[None]})


def show(path: str, results: dict[str, Any]) -> None:
    boxes, scores, classes, count = (values[0] for values in results.values())
    for box, score, label in zip(boxes[:count], scores, classes, strict=False):
        corners = " ".join(f"{position:.0f}" for position in box)
        print(f"{path}: class {label}, score {score:.2f}, box {corners}")


def main(model_path: str, paths: list[str]) -> int:
    futures = []
    with load(model_path) as model:
        for path in paths:
            try:
                futures.append((path, submit(model, path)))
            except (OSError, Image.DecompressionBombError, ortlane.Error) as error:
                print(f"{path}: {error}", file=sys.stderr)
        for path, future in futures:
            show(path, future.result())
    return 0 if len(futures) == len(paths) else 1


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    sys.exit(main(sys.argv[1], sys.argv[2:]))
