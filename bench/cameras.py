"""Times the way from camera frames to boxes: ortlane, beside OpenCV, ONNX Runtime and NumPy.

MODEL is a YOLOv8 detector of a fixed size, such as the zoo's yolov8n_fp16.onnx. Each camera has one
frame in flight. The rival is timed at each count of threads, with and without OpenCV's own, and its
best counts. The exit status is 1 if the boxes differ, or on a GPU if a target is missed.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import onnx
import onnxruntime
import ortlane
from numpy.typing import NDArray
from timing import plain_session

Array = NDArray[Any]

SCORE_THRESHOLD, IOU_THRESHOLD, MAX_DETECTIONS = 0.25, 0.45, 300
FRAMES, ROUNDS = 16, 3
# Frames a second, as a multiple of the rival's, for each number of cameras.
TARGETS = {1: 4, 16: 3}
MAX_DOWNLOAD_BYTES = 16_000
# In float16 a score that is near the threshold, or near an overlapping box's, may fall either way.
MIN_SHARE_OF_SAME_BOXES = 0.9


class Detections(NamedTuple):
    boxes: Array
    scores: Array
    classes: Array


Detect = Callable[[Array], Detections]


def overlaps(box: Array, others: Array) -> Array:
    """The intersection over the union, of corners."""
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    common = sides.clip(0).prod(axis=1)
    areas = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1)
    return np.asarray(common / np.maximum(areas - common, 1e-9))


class Rival:
    """As people write it, with OpenCV's quickest calls for the input."""

    def __init__(self, path: Path, device: str) -> None:
        self.session = plain_session(path, device)
        (port,) = self.session.get_inputs()
        self.input, self.size = port.name, (port.shape[2], port.shape[3])
        self.output = self.session.get_outputs()[0].name
        self.is_half = port.type == "tensor(float16)"

    def placement(self, frame: Array) -> tuple[Array, Array]:
        """The size of the scaled frame and its offset, as x and y."""
        own, size = np.array(frame.shape[1::-1]), np.array(self.size[::-1])
        scaled = np.rint(own * min(size / own)).astype(int)
        return scaled, (size - scaled) // 2

    def predict(self, frame: Array) -> Array:
        (width, height), (left, top) = (each.tolist() for each in self.placement(frame))
        bars = top, self.size[0] - height - top, left, self.size[1] - width - left
        resized = cv2.resize(frame, (width, height))
        boxed = cv2.copyMakeBorder(resized, *bars, cv2.BORDER_CONSTANT, value=(114, 114, 114))
        planes: Array = cv2.dnn.blobFromImage(boxed, 1 / 255, swapRB=True)
        if self.is_half:
            planes = planes.astype(np.float16)
        return np.asarray(self.session.run([self.output], {self.input: planes})[0][0], np.float32)

    def suppress(self, prediction: Array, frame: Array) -> Detections:
        rows = prediction[:, prediction[4:].max(axis=0) > SCORE_THRESHOLD].T
        scores, classes = rows[:, 4:].max(axis=1), rows[:, 4:].argmax(axis=1)
        corners = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])
        order = np.argsort(-scores, kind="stable")
        kept: list[int] = []
        while order.size and len(kept) < MAX_DETECTIONS:
            best, order = order[0], order[1:]
            kept.append(best)
            apart = overlaps(corners[best], corners[order]) <= IOU_THRESHOLD
            order = order[apart | (classes[order] != classes[best])]
        scaled, offset = self.placement(frame)
        own = np.array(frame.shape[1::-1])
        mapped = ((corners[kept].reshape(-1, 2) - offset) * own / scaled).clip(0, own)
        return Detections(mapped.reshape(-1, 4), scores[kept], classes[kept])

    def __call__(self, frame: Array) -> Detections:
        return self.suppress(self.predict(frame), frame)


class Ours:
    def __init__(self, path: Path, device: str, rival: Rival) -> None:
        self.input, self.output = rival.input, rival.output
        image = ortlane.Image(size=rival.size, fit="letterbox", bgr=True)
        boxes = ortlane.Boxes(
            score_threshold=SCORE_THRESHOLD,
            iou_threshold=IOU_THRESHOLD,
            max_detections=MAX_DETECTIONS,
            best_class=True,
        )
        self.model = ortlane.Model(
            path, device=device, preprocess={self.input: image}, postprocess={self.output: boxes}
        )

    def predict(self, frame: Array) -> Array:
        results = self.model.run({self.input: frame[None]}, outputs=[self.output])
        return np.asarray(results[self.output][0], np.float32)

    def __call__(self, frame: Array) -> Detections:
        boxes, scores, classes, count = self.model.run({self.input: frame[None]}).values()
        return Detections(boxes[0, : count[0]], scores[0, : count[0]], classes[0, : count[0]])


def make_frame(height: int, width: int, seed: int) -> Array:
    """Coloured rectangles."""
    random = np.random.default_rng(seed)
    frame = np.full((height, width, 3), 128, np.uint8)
    for _ in range(40):
        top, left = random.integers(height), random.integers(width)
        rows, columns = random.integers(2, height // 3), random.integers(2, width // 3)
        frame[top : top + rows, left : left + columns] = random.integers(0, 256, 3)
    return frame


def calibrate(path: Path, to: Path, device: str, frames: list[Array], candidates: int) -> None:
    """Saves the model with its classes' logits scaled and shifted, so that so many anchors pass.

    Random weights give every anchor a score of 1, or none any score, where trained ones pass a few.
    """
    model = onnx.load(path)
    nodes, (output,) = model.graph.node, model.graph.output
    at, sigmoid = [each for each in enumerate(nodes) if each[1].op_type == "Sigmoid"][-1]
    logits, element = sigmoid.input[0], output.type.tensor_type.elem_type
    model.graph.output.insert(0, onnx.helper.make_tensor_value_info(logits, element, None))
    onnx.save(model, to)
    del model.graph.output[0]
    probe = Rival(to, device)
    best = np.sort(np.concatenate([probe.predict(frame).max(axis=0) for frame in frames]))
    least = best[-candidates * len(frames)]
    scale = 4 / (best[-1] - least)
    shift = np.log(SCORE_THRESHOLD / (1 - SCORE_THRESHOLD)) - scale * least
    for name, value in {"logit_scale": scale, "logit_shift": shift}.items():
        model.graph.initializer.append(onnx.helper.make_tensor(name, element, [], [float(value)]))
    sigmoid.input[0] = "shifted"
    nodes.insert(at, onnx.helper.make_node("Add", ["scaled", "logit_shift"], ["shifted"]))
    nodes.insert(at, onnx.helper.make_node("Mul", [logits, "logit_scale"], ["scaled"]))
    onnx.save(model, to)


def count_same(got: Detections, wanted: Detections) -> int:
    """How many of `got` have a box of their class in `wanted` with nearly the same corners."""
    distances = np.abs(got.boxes[:, None] - wanted.boxes).max(axis=2)
    sides = (got.boxes[:, 2:] - got.boxes[:, :2]).max(axis=1, keepdims=True)
    same = (distances <= 1 + 0.02 * sides) & (got.classes[:, None] == wanted.classes)
    return int(same.any(axis=1).sum())


def share_of_same(pairs: list[tuple[Detections, Detections]]) -> float:
    same = sum(min(count_same(one, other), count_same(other, one)) for one, other in pairs)
    return same / max(sum(max(len(one.boxes), len(other.boxes)) for one, other in pairs), 1)


def frames_a_second(detect: Detect, frames: list[Array], threads: int, seconds: float) -> float:
    def work(first: int) -> int:
        done = 0
        while done == 0 or time.perf_counter() < start + seconds:
            detect(frames[(first + done) % len(frames)])
            done += 1
        return done

    with ThreadPoolExecutor(threads) as pool:
        start = time.perf_counter()
        return sum(pool.map(work, range(threads))) / (time.perf_counter() - start)


def race(ours: Ours, rival: Rival, frames: list[Array], cameras: int, seconds: float) -> float:
    """Prints the best rate of each, and returns their ratio."""
    counts = sorted({min(2**power, cameras) for power in range(cameras.bit_length() + 1)})
    rates: dict[tuple[int, int], float] = {}
    our_rate = 0.0
    for _ in range(ROUNDS):
        for opencv_threads in (1, cv2.getNumberOfCPUs()):
            cv2.setNumThreads(opencv_threads)
            for threads in counts:
                rate = frames_a_second(rival, frames, threads, seconds / ROUNDS)
                rates[threads, opencv_threads] = max(rate, rates.get((threads, opencv_threads), 0))
        our_rate = max(our_rate, frames_a_second(ours, frames, cameras, seconds / ROUNDS))
    (threads, opencv_threads), rate = max(rates.items(), key=lambda entry: entry[1])
    print(
        f"{cameras:>2} camera(s): ortlane {our_rate:.1f} frames/s, the rival {rate:.1f} with"
        f" {threads} thread(s) and {opencv_threads} of OpenCV's: {our_rate / rate:.2f}x"
    )
    return our_rate / rate


def compare_boxes(ours: Ours, rival: Rival, frames: list[Array]) -> list[str]:
    """Returns what is wrong."""
    found = [ours(frame) for frame in frames]
    pairs = list(zip(found, frames, strict=True))
    whole = share_of_same([(boxes, rival(frame)) for boxes, frame in pairs])
    nms = share_of_same(
        [(boxes, rival.suppress(ours.predict(frame), frame)) for boxes, frame in pairs]
    )
    print(
        f"{np.mean([len(each.boxes) for each in found]):.0f} boxes a frame. The rival finds"
        f" {whole:.1%} of them, and its NMS finds {nms:.1%} in ortlane's raw output."
    )
    return ["the boxes differ"] if min(whole, nms) < MIN_SHARE_OF_SAME_BOXES else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--frame", type=int, nargs=2, default=[1080, 1920], metavar=("H", "W"))
    parser.add_argument("--frames", type=int, default=FRAMES, help="how many different ones")
    parser.add_argument("--cameras", type=int, nargs="+", default=list(TARGETS))
    parser.add_argument("--seconds", type=float, default=3, help="for each setting")
    parser.add_argument(
        "--candidates",
        type=int,
        default=200,
        help="how many anchors of a frame are made to pass the threshold. 0 suits trained weights",
    )
    arguments = parser.parse_args()
    on_gpu = arguments.device == "cuda"
    if on_gpu:
        onnxruntime.preload_dlls()
    height, width = arguments.frame
    frames = [make_frame(height, width, seed) for seed in range(arguments.frames)]
    with tempfile.TemporaryDirectory() as folder:
        path = arguments.model
        if arguments.candidates:
            path = Path(folder) / "calibrated.onnx"
            calibrate(arguments.model, path, arguments.device, frames, arguments.candidates)
        rival = Rival(path, arguments.device)
        ours = Ours(path, arguments.device, rival)
    ours.model.warm_up({ours.input: frames[0][None]})
    ours.model.warm_up({ours.input: frames[0][None]}, outputs=[ours.output])
    report = ours.model.report()
    print(f"{report.device_name}, plans: {[plan.tier for plan in report.plans]}")

    missed = compare_boxes(ours, rival, frames)
    before = ours.model.stats()
    for cameras in arguments.cameras:
        ratio = race(ours, rival, frames, cameras, arguments.seconds)
        if on_gpu and ratio < TARGETS.get(cameras, 0):
            missed.append(f"{TARGETS[cameras]}x for {cameras} camera(s)")
    after = ours.model.stats()
    uploaded, downloaded = (
        (after[name] - before[name]) / (after["requests"] - before["requests"])
        for name in ("bytes_uploaded", "bytes_downloaded")
    )
    print(f"For each frame, {uploaded:.0f} bytes are uploaded and {downloaded:.0f} downloaded.")
    if downloaded >= MAX_DOWNLOAD_BYTES:
        missed.append(f"under {MAX_DOWNLOAD_BYTES} bytes downloaded")
    if missed:
        sys.exit(f"Missed: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
