"""The README's example runs as it is written."""

import re
import subprocess
import sys
from pathlib import Path

import onnx


def test_the_readme_example(tmp_path):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    text = '<ir_version: 9, opset_import: ["": 18]> g (float[N,4] x) => (float[N,4] y) {y = Neg(x)}'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "net.onnx")
    (example,) = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    printed = subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True)
    assert printed.startswith("[[-1. -1. -1. -1.]] device")
