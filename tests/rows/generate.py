"""Writes the models that test the graph code. Usage: generate.py FOLDER [RANDOM_GRAPHS]"""

import re
import shutil
import sys
from pathlib import Path

import cases
import numpy as np
import onnx
import onnxruntime
import random_graphs
from onnx import numpy_helper

RANDOM = np.random.default_rng(0)


def build(text, expect=""):
    """ONNX's text format, with shorthands for constants among a node's inputs.

    `{1,2}` is a list of int64, `{1}s` a scalar, `{1,2}f` and `{1}fs` the same in float, and
    `W{3,4}` random weights. A leading number sets the opset.
    """
    constants = []

    def constant(match):
        weights, content, suffix = match.groups()
        numbers = [float(n) if "f" in suffix else int(n) for n in content.split(",") if n]
        values = np.array(numbers, np.float32 if "f" in suffix else np.int64)
        if weights:
            values = RANDOM.standard_normal(numbers).astype(np.float32) / 2
        name = f"constant{len(constants)}"
        constants.append(numpy_helper.from_array(values[0] if "s" in suffix else values, name))
        return name

    opset, text = re.fullmatch(r"(\d*)(.*)", text, re.DOTALL).groups()
    text = re.sub(r"(?<!= )(W?)\{([-\d.,e]*)\}(f?s?)", constant, text)
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset or 21}, "ai.onnx.ml": 3, "com.microsoft": 1,'
        f' "local": 1]> g {text}'
    )
    model.graph.initializer.extend(constants)
    model.metadata_props.add(key="expect", value=expect)
    return model


def main(folder, random_count):
    shutil.rmtree(folder, ignore_errors=True)
    onnxruntime.set_default_logger_severity(4)
    groups = {
        "accepted": {name: build(text, expect) for name, (expect, text) in cases.ACCEPTED.items()},
        "refused": {name: build(text, expect) for name, (expect, text) in cases.REFUSED.items()},
        "other": {name: build(text) for name, text in cases.OTHER.items()},
        "passes": {
            file.stem: build(*file.read_text().split("----\n"))
            for file in (Path(__file__).parents[1] / "graph/passes").glob("*.txt")
        },
        "random": {str(seed): random_graphs.grow(seed, build) for seed in range(random_count)},
    }
    groups["refused"]["undeclared_rank"].graph.input[0].type.tensor_type.ClearField("shape")
    for group, models in groups.items():
        (folder / group).mkdir(parents=True)
        for name, model in models.items():
            onnx.save(model, folder / group / f"{name}.onnx")
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(folder / "other/plain.ort")
    onnxruntime.InferenceSession(folder / "other/plain.onnx", options, ["CPUExecutionProvider"])


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 300)
