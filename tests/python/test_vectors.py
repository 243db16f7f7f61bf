"""The cases that every language passes. tests/vectors/README.md has their format."""

import math
import os
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import ortlane
import pytest
from python_support import assert_same

BUILD = Path(os.environ.get("ORTLANE_BUILD", Path(__file__).parents[2] / "build/release"))
VECTORS = BUILD / "vectors"
DEVICE = "cuda" if os.environ.get("ORTLANE_REQUIRE_GPU") else "cpu"
HEADER, *CASES = (VECTORS / "manifest.txt").read_text().split("\ncase ")
assert HEADER == "ortlane-vectors 1"


def read_tensor(words):
    name, rank = next(words), int(next(words))
    shape = [int(next(words)) for _ in range(rank)]
    if name == "string":
        texts = [bytes.fromhex(next(words)[1:]).decode() for _ in range(math.prod(shape))]
        return np.array(texts, object).reshape(shape)
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(getattr(ml_dtypes, name, name)))
    content = bytes.fromhex(next(words)[1:])
    return onnx.numpy_helper.to_array(
        onnx.TensorProto(data_type=code, dims=shape, raw_data=content)
    )


def read_value(words):
    match next(words):
        case "tensor":
            return read_tensor(words)
        case "sequence":
            return [read_value(words) for _ in range(int(next(words)))]
        case "map":
            return dict(zip(read_value(words).tolist(), read_value(words).tolist(), strict=True))
    return None


@pytest.mark.parametrize("text", CASES, ids=lambda text: text.split()[0])
def test_the_answers_are_plain_onnx_runtimes(text):
    head, *records, _ = text.splitlines()
    _, file, tolerance = head.split()
    options, values = {}, {"input": {}, "output": {}}
    for record, name, *words in map(str.split, records):
        if record == "option":
            options[name] = words[0]
        elif record == "entry":
            # Python takes a constant as a number, where other options may be text.
            key, setting = words
            options.setdefault(name, {})[key] = float(setting) if name == "constants" else setting
        else:
            values[record][name] = read_value(iter(words))

    with ortlane.Model(VECTORS / file, device=DEVICE, **options) as model:
        results = [model.run(values["input"]), model.submit(values["input"]).result()]
    for got in results:
        if not float(tolerance):
            assert_same(got, values["output"])
            continue
        assert list(got) == list(values["output"])
        for name, wanted in values["output"].items():
            limit = float(tolerance)
            np.testing.assert_allclose(got[name], wanted, rtol=limit, atol=limit, strict=True)
