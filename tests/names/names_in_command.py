"""The command's flags, from its help, and the keys that `--json` prints for a small model."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx

HEAD = '<ir_version: 9, opset_import: ["": 18]> g '
MODELS = {
    "scale.onnx": "(float[n,2] x) => (float[n,2] y) <float[2] w = {1, 2}> { y = Mul(x, w) }",
    "sums.onnx": "(float[n] x) => (float[n] y) <int64 a = {0}> { s = CumSum(x, a) y = Neg(s) }",
    "search.onnx": "(float[n,2] x) => (int64[2,m] y) { y = NonZero(x) }",
}
CPU = ["--device", "cpu"]
SHAPE = ["--shape", "x=1x2", *CPU]
RUNS = [
    ("run", ["scale.onnx", "-i", "x.json", *CPU]),
    ("run", ["missing.onnx", *CPU]),
    ("bench", ["scale.onnx", "--seconds", "0.02", "--max-batch", "2", *SHAPE]),
    ("bench --load", ["scale.onnx", "--repeats", "1", *SHAPE]),
    ("check", ["scale.onnx", *SHAPE]),
    ("inspect", ["scale.onnx", "--max-batch", "2", *CPU]),
    ("inspect", ["search.onnx", *CPU]),
    ("inspect", ["sums.onnx", *CPU]),
    ("tune", ["scale.onnx", "--budget", "30s", "--threads", "1", "--lanes", "1", *SHAPE]),
    ("doctor", []),
]
# The keys of these objects are names from the model, or are listed in options.txt.
KEYED_BY_NAME = {
    "axes",
    "bytes_by_dtype",
    "cpu",
    "errors",
    "gpu",
    "histograms",
    "shapes",
    "shapes[]",
}
# What these hold depends on timings, or on the rewrites that are on by default.
VARYING = {"rewrites", "settings"}


def flags_and_keys(_root):
    with tempfile.TemporaryDirectory() as folder:
        for name, graph in MODELS.items():
            onnx.save(onnx.parser.parse_model(HEAD + graph), f"{folder}/{name}")
        Path(folder, "x.json").write_text("[[1, 2]]")
        yield from (f"ortlane {flag}" for flag in flags(output(folder, "--help")))
        for command in {command.split()[0] for command, _ in RUNS}:
            yield from (f"{command} {flag}" for flag in flags(output(folder, command, "--help")))
        for command, words in RUNS:
            document = json.loads(output(folder, *command.split(), *words, "--json"))
            yield from (f"{command} --json {key}" for key in keys(document, ""))


def output(folder, *words):
    env = {**os.environ, "VIRTUAL_ENV": sys.prefix, "ORTLANE_CACHE_DIR": f"{folder}/cache"}
    command = [Path(os.environ["ORTLANE_CLI"]).resolve(), *words]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=120)
    return done.stdout


def flags(text):
    for short, long in re.findall(r"(?m)^ {2,10}(?:(-\w), *)?(--[\w-]+)", text):
        yield from filter(None, (short, long))


def keys(value, path):
    if isinstance(value, list):
        for item in value:
            yield from keys(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            is_name = path.rpartition(".")[2] in KEYED_BY_NAME
            inner = f"{path}.{'*' if is_name else key}"
            yield inner
            if key not in VARYING:
                yield from keys(item, inner)
