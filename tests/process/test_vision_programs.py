"""The example that goes from image files to boxes, and the benchmark of that way."""

import re
import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import pytest
from PIL import Image
from programs import GPU, ROOT, run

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
    device = ["--device", "cuda" if GPU else "cpu"]
    text = run(sys.executable, ROOT / "bench/cameras.py", detector, *brief, *device)
    assert re.search(r"[23]\d boxes a frame.* its NMS finds 100.0%", text)
    assert re.search(r"2 camera\(s\): ortlane .*\dx", text)
