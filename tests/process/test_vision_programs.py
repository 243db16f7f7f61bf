"""The example that goes from image files to boxes, and the benchmark of that way."""

import importlib
import re
import subprocess
import sys
from unittest.mock import Mock, patch

import numpy as np
import onnx
import onnx.parser
import pytest
from PIL import Image
from programs import DEVICE, ROOT, run

CELL, CELLS = 32, 20


@pytest.fixture
def detector(tmp_path):
    """Each cell of the input is a box. Its classes' scores are how red, green and blue it is."""
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 17]>
        colours (float[1,3,640,640] images) => (float[1,7,{CELLS**2}] output0)
        <int64[3] flat = {{1, 3, -1}}, float half = {{0.5}}, float steep = {{4}}> {{
            cells = AveragePool<kernel_shape = [{CELL},{CELL}], strides = [{CELL},{CELL}]>(images)
            colours = Reshape(cells, flat)  grey = ReduceMean<axes = [1]>(colours)
            tints = Sub(colours, grey)  centred = Sub(tints, half)  logits = Mul(centred, steep)
            scores = Sigmoid(logits)  output0 = Concat<axis = 1>(boxes, scores) }}""")
    centres = np.meshgrid(*2 * [(np.arange(CELLS) + 0.5) * CELL])
    boxes = np.float32([*centres, *np.full((2, CELLS, CELLS), CELL)]).reshape(1, 4, -1)
    model.graph.initializer.append(onnx.numpy_helper.from_array(boxes, "boxes"))
    onnx.save(model, tmp_path / "detector.onnx")
    return tmp_path / "detector.onnx"


def test_the_example_finds_each_images_object_and_names_a_damaged_file(detector, tmp_path):
    wide, tall = Image.new("RGB", (1280, 640)), Image.new("RGB", (160, 320))
    wide.paste((255, 0, 0), (128, 64, 192, 128))
    tall.paste((0, 0, 255), (32, 288, 48, 304))
    wide.save(tmp_path / "wide.jpg", quality=95)
    tall.save(tmp_path / "tall.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "tall.png").read_bytes()[:100])
    files = ["wide.jpg", "cut.png", "tall.png"]
    command = [sys.executable, ROOT / "examples/python/detect.py", detector, *files]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert re.findall(r"(\S+): class (\d), score 0\.6\d, box (.*)", done.stdout) == [
        ("wide.jpg", "0", "128 64 192 128"),
        ("tall.png", "2", "32 288 48 304"),
    ]
    assert len(done.stdout.splitlines()) == 2
    assert "cut.png: " in done.stderr
    assert done.returncode == 1


def test_the_benchmark_finds_the_rivals_boxes(detector):
    brief = ["--frames", "2", "--cameras", "2", "--seconds", "0.03", "--candidates", "30"]
    text = run(sys.executable, ROOT / "bench/cameras.py", detector, *brief, "--device", DEVICE)
    assert "the same call's boxes in 2 of 2 frames" in text
    assert re.search(r"of the rival's [56]\d boxes.*: 0 stray, 0 missing, 0 unsuppressed", text)
    assert re.search(r"2 camera\(s\): ortlane .*\dx", text)


@pytest.fixture
def bench(monkeypatch):
    """Imports a module of the benchmarks."""
    monkeypatch.syspath_prepend(ROOT / "bench")
    return importlib.import_module


def test_the_benchmark_names_each_planted_fault(bench, detector, tmp_path):
    cameras, path = bench("cameras"), tmp_path / "calibrated.onnx"
    frames = [cameras.make_frame(360, 640, seed) for seed in range(2)]
    cameras.calibrate(detector, path, frames, 30)
    rival = cameras.Rival(path, "cpu")
    ours = cameras.Ours(path, "cpu", rival)

    def faults(timed=ours, with_prediction=ours.with_prediction):
        faulty = Mock(side_effect=timed, with_prediction=with_prediction)
        return cameras.compare_boxes(faulty, rival, frames)

    def in_reverse(frame):
        found, prediction = ours.with_prediction(frame)
        return found.take(slice(None, None, -1)), prediction

    assert faults() == []
    assert faults(with_prediction=in_reverse) == ["the same NMS"]
    swapped = faults(with_prediction=lambda frame: ours.with_prediction(frame[..., ::-1]))
    assert swapped == ["the same raw output"]
    assert faults(lambda frame: ours(frames[0])) == ["the same boxes"]


def test_the_benchmark_allows_what_rounding_does_to_boxes_and_nothing_else(bench):
    detections, random = bench("detections"), np.random.default_rng(0)
    ranges = [(0, 64), (0, 64), (8, 24), (8, 24), (0.1, 0.9), (0.1, 0.9)]
    prediction = np.float32([random.uniform(*each, 300) for each in ranges])
    wanted = detections.suppress(prediction)

    def faults(found):
        counts = detections.count_faults(found, prediction, lambda boxes: boxes, pixels=0)
        return [kind for kind, count in counts.items() if count]

    for _ in range(20):
        moved = prediction.copy()
        moved[4:] += 0.99 * detections.SCORE_TOLERANCE * random.choice([-1, 1], (2, 300))
        found = detections.suppress(moved)
        assert not detections.matches(wanted, found, pixels=0).any(axis=1).all()
        assert faults(found) == []
    assert faults(wanted.take(slice(1, None))) == ["missing"]
    assert faults(wanted.take([0, *range(len(wanted.boxes))])) == ["unsuppressed"]
    assert faults(wanted._replace(boxes=wanted.boxes + 1)) == ["stray", "missing"]
    for threshold, kind in {0.4: "missing", 0.5: "unsuppressed"}.items():
        with patch.object(detections, "IOU_THRESHOLD", threshold):
            found = detections.suppress(prediction)
        assert faults(found) == [kind]
