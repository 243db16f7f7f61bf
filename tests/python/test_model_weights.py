"""The options of loading reach Python."""

import numpy as np
import onnx
import ortlane
import pytest


@pytest.fixture
def file(tmp_path):
    text = (
        '<ir_version: 9, opset_import: ["": 18]> g (float[1000] x) => (float[1000] y) {y=Add(x,w)}'
    )
    model = onnx.parser.parse_model(text)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(1000, dtype="f"), "w"))
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.mark.parametrize(("mapped", "route"), [(False, "plain reads"), (True, "mapping")])
def test_the_report_says_how_the_weights_came(file, mapped, route):
    model = ortlane.Model(
        file, device="cpu", map_weights=mapped, cache_dir=file.parent, cache_limit="1GiB"
    )
    assert model.run({"x": np.ones(1000, "f")})["y"][999] == 1000
    assert model.report().weights == ortlane.WeightsReport(4000, route, "unused")


def test_progress_is_reported(file):
    seen = []
    ortlane.Model(file, device="cpu", progress=lambda *now: seen.append(now))
    assert seen[0] == ("reading", 0, 4000)
    assert seen[-2:] == [("reading", 4000, 4000), ("opening", 0, 0)]


def test_progress_cancels_by_false_or_by_its_own_exception(file):
    with pytest.raises(ortlane.Error) as cancelled:
        ortlane.Model(file, progress=lambda *_: False)
    assert cancelled.value.code == "cancelled"
    with pytest.raises(ZeroDivisionError):
        ortlane.Model(file.read_bytes(), progress=lambda *_: 1 / 0)
