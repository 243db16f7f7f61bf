"""Times the way from camera frames to boxes: ortlane, beside OpenCV, ONNX Runtime and NumPy.

MODEL is a YOLOv8 detector of a fixed size, such as the zoo's yolov8n_fp16.onnx. Each camera has one
frame in flight. The rival takes the quickest of ONNX Runtime's settings for convolutions. It is
timed at each count of threads, with and without OpenCV's own, and its best counts. The exit status
is 1 if the boxes differ, or on a GPU if a target is missed.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from timeit import repeat
from typing import Any

import cv2
import numpy as np
import onnx
import onnxruntime
import ortlane
from detections import (
    IOU_THRESHOLD,
    MAX_DETECTIONS,
    PIXEL_TOLERANCE,
    SCORE_THRESHOLD,
    SCORE_TOLERANCE,
    Array,
    Detections,
    are_equal,
    as_integers,
    count_faults,
    matches,
    suppress,
)

FRAMES, ROUNDS = 16, 3
# Frames a second, as a multiple of the rival's, for each number of cameras.
TARGETS = {1: 4, 16: 3}
MAX_DOWNLOAD_BYTES = 16_000
PROVIDER_OPTIONS: dict[str, list[dict[str, str]]] = {
    "cpu": [{}],
    "cuda": [
        {"cudnn_conv_algo_search": search, "prefer_nhwc": nhwc}
        for search, nhwc in [("HEURISTIC", "0"), ("EXHAUSTIVE", "0"), ("EXHAUSTIVE", "1")]
    ],
}

Detect = Callable[[Array], Detections]


class Rival:
    """As people write it, but without NumPy's conversions of float16, which take milliseconds."""

    def __init__(self, path: Path, device: str, options: dict[str, str] | None = None) -> None:
        self.options, provider = options or {}, f"{device.upper()}ExecutionProvider"
        self.session = onnxruntime.InferenceSession(
            path, providers=[(provider, self.options)], enable_fallback=0
        )
        if self.session.get_providers()[0] != provider:
            raise RuntimeError(f"{provider} did not load.")
        (port,) = self.session.get_inputs()
        self.input, self.size = port.name, (port.shape[2], port.shape[3])
        self.output = self.session.get_outputs()[0].name
        dtype = np.float16 if port.type == "tensor(float16)" else np.float32
        self.levels = (np.arange(256) / 255).astype(dtype)

    def placement(self, frame: Array) -> tuple[Array, Array]:
        """The size of the scaled frame and its offset, as x and y."""
        own, size = np.array(frame.shape[1::-1]), np.array(self.size[::-1])
        scaled = np.rint(own * min(size / own)).astype(int)
        return scaled, (size - scaled) // 2

    def prepare(self, frame: Array) -> Array:
        (width, height), (left, top) = (each.tolist() for each in self.placement(frame))
        bars = top, self.size[0] - height - top, left, self.size[1] - width - left
        resized = cv2.resize(frame, (width, height))
        boxed = cv2.copyMakeBorder(resized, *bars, cv2.BORDER_CONSTANT, value=(114, 114, 114))
        planes = [cv2.LUT(plane, as_integers(self.levels)) for plane in cv2.split(boxed)[::-1]]
        return np.stack(planes).view(self.levels.dtype)[None]

    def predict(self, planes: Array) -> Array:
        return np.asarray(self.session.run([self.output], {self.input: planes})[0][0])

    def to_frame(self, found: Detections, frame: Array) -> Detections:
        scaled, offset = self.placement(frame)
        own = np.array(frame.shape[1::-1])
        mapped = ((found.boxes.reshape(-1, 2) - offset) * own / scaled).clip(0, own)
        return found._replace(boxes=mapped.reshape(-1, 4))

    def __call__(self, frame: Array) -> Detections:
        return self.to_frame(suppress(self.predict(self.prepare(frame))), frame)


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
        self.all_outputs = [self.output, *(port.name for port in self.model.outputs)]

    def detections(self, results: dict[str, Any]) -> Detections:
        count = results[f"{self.output}.count"][0]
        return Detections(
            *(results[f"{self.output}.{name}"][0, :count] for name in Detections._fields)
        )

    def with_prediction(self, frame: Array) -> tuple[Detections, Array]:
        """It has a plan of its own, whose kernels may round otherwise than the timed call's."""
        results = self.model.run({self.input: frame[None]}, outputs=self.all_outputs)
        return self.detections(results), results[self.output][0]

    def __call__(self, frame: Array) -> Detections:
        return self.detections(self.model.run({self.input: frame[None]}))


def least_ms(call: Callable[..., object], *arguments: object) -> float:
    return 1000 * min(repeat(lambda: call(*arguments), number=1, repeat=10))


def quickest_rival(path: Path, device: str, frame: Array) -> Rival:
    """Also prints where its time goes."""

    def start(options: dict[str, str]) -> Rival:
        rival = Rival(path, device, options)
        rival(frame)  # cuDNN searches in the first run.
        return rival

    with ThreadPoolExecutor() as pool:
        rivals = list(pool.map(start, PROVIDER_OPTIONS[device]))
    planes = rivals[0].prepare(frame)
    run_ms = {rival: least_ms(rival.predict, planes) for rival in rivals}
    for rival, ms in run_ms.items():
        print(f"ONNX Runtime's run takes {ms:.2f} ms with {rival.options or 'its defaults'}.")
    best = min(rivals, key=run_ms.__getitem__)
    print(
        f"The rival's input takes {least_ms(best.prepare, frame):.2f} ms more, and its NMS"
        f" {least_ms(suppress, best.predict(planes)):.2f} ms."
    )
    return best


def make_frame(height: int, width: int, seed: int) -> Array:
    """Coloured rectangles."""
    random = np.random.default_rng(seed)
    frame = np.full((height, width, 3), 128, np.uint8)
    for _ in range(40):
        top, left = random.integers(height), random.integers(width)
        rows, columns = random.integers(2, height // 3), random.integers(2, width // 3)
        frame[top : top + rows, left : left + columns] = random.integers(0, 256, 3)
    return frame


def calibrate(path: Path, to: Path, frames: list[Array], candidates: int) -> None:
    """Saves the model with its logits in the range of trained ones, and so many anchors passing.

    Random weights may give logits in the thousands. Every score is then 0 or 1, and each side of a
    box is the largest of its bins, so that one rounding moves it by hundreds of pixels.
    """
    model = onnx.load(path)
    nodes, element = model.graph.node, model.graph.output[0].type.tensor_type.elem_type
    last = {node.op_type: node for node in nodes if node.op_type in ("Sigmoid", "Softmax")}
    for node in last.values():
        model.graph.output.append(onnx.helper.make_tensor_value_info(node.input[0], element, None))
    onnx.save(model, to)
    del model.graph.output[1:]
    probe = Rival(to, "cpu")
    runs = [probe.session.run(None, {probe.input: probe.prepare(frame)})[1:] for frame in frames]
    logits = {
        name: np.concatenate(each, dtype=np.float32)
        for name, each in zip(last, zip(*runs, strict=True), strict=True)
    }

    def adjust(reader: str, operator: str, value: float) -> None:
        node, name = last[reader], f"{reader}_{operator}"
        model.graph.initializer.append(onnx.helper.make_tensor(name, element, [], [float(value)]))
        adjusting = onnx.helper.make_node(operator, [node.input[0], name], [f"{name}_output"])
        node.input[0] = adjusting.output[0]
        nodes.insert(list(nodes).index(node), adjusting)

    best = np.sort(logits["Sigmoid"].max(axis=1), axis=None)
    least = best[-candidates * len(frames)]
    scale = 4 / (best[-1] - least)
    adjust("Sigmoid", "Mul", scale)
    adjust("Sigmoid", "Add", np.log(SCORE_THRESHOLD / (1 - SCORE_THRESHOLD)) - scale * least)
    if "Softmax" in last:
        adjust("Softmax", "Mul", 4 / np.abs(logits["Softmax"]).max())
    onnx.save(model, to)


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
    # ONNX Runtime makes a stream and its library handles for each run that overlaps another.
    frames_a_second(rival, frames, cameras, 0)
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
    predictions = [rival.predict(rival.prepare(frame)) for frame in frames]
    equal, errors = 0, []
    for frame, prediction in zip(frames, predictions, strict=True):
        found, own = ours.with_prediction(frame)
        equal += are_equal(found, rival.to_frame(suppress(own), frame))
        error = np.abs(own.astype(np.float32) - prediction)
        errors.append((error[:4].max(), error[4:].max()))
    pixel_error, score_error = np.max(errors, axis=0).tolist()
    print(f"The rival's NMS gives the same call's boxes in {equal} of {len(frames)} frames.")
    print(f"The raw outputs differ by {pixel_error:.2f} pixels, and {score_error:.4f} in a score.")
    wrong = [] if equal == len(frames) else ["the same NMS"]
    if not (pixel_error <= PIXEL_TOLERANCE and score_error <= SCORE_TOLERANCE):
        wrong.append("the same raw output")

    boxes, same, faults = 0, 0, Counter[str]()
    for frame, prediction in zip(frames, predictions, strict=True):
        found, to_frame = ours(frame), partial(rival.to_frame, frame=frame)
        wanted = to_frame(suppress(prediction))
        pixels = PIXEL_TOLERANCE * frame.shape[1] / rival.placement(frame)[0][0]
        boxes += len(wanted.boxes)
        same += int(matches(wanted, found, pixels).any(axis=1).sum())
        faults.update(count_faults(found, prediction, to_frame, pixels))
    print(
        f"The timed call finds {same} of the rival's {boxes} boxes. Rounding cannot explain:"
        f" {', '.join(f'{count} {kind}' for kind, count in faults.items())}."
    )
    return [*wrong, "the same boxes"] if faults.total() or not same else wrong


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
            calibrate(arguments.model, path, frames, arguments.candidates)
        rival = quickest_rival(path, arguments.device, frames[0])
        ours = Ours(path, arguments.device, rival)
    ours.model.warm_up({ours.input: frames[0][None]})
    ours.model.warm_up({ours.input: frames[0][None]}, outputs=ours.all_outputs)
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
