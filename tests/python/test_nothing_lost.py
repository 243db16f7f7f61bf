"""Results and metadata arrive whole, or the call is refused."""

import numpy as np
import onnx
import ortlane
import pytest
from python_support import AFFINE, assert_affine, build, fails, on_cpu, onnxruntime


@pytest.mark.parametrize("options", [{}, {"max_batch": 4}])
def test_buffers_of_two_outputs_may_touch_but_not_overlap(options):
    model, x = on_cpu(build(AFFINE), **options), np.arange(8, dtype="f").reshape(2, 4)
    memory = np.zeros((4, 4), "f")
    for call in (model.run, model.submit):
        for y, z in ((0, 0), (0, 1), (2, 1)):
            with fails("invalid_argument", "overlap"):
                call({"x": x}, into={"y": memory[y : y + 2], "z": memory[z : z + 2]})
    assert not memory.any()
    assert_affine(model.run({"x": x}, into={"y": memory[2:], "z": memory[:2]}), x)


@pytest.fixture
def described():
    model = onnx.load_from_string(build(AFFINE))
    model.producer_name, model.domain, model.doc_string = "p\0q", "\0d", "doc\0"
    model.graph.name, model.graph.doc_string = "g\0h", "\0\0"
    onnx.helper.set_model_props(model, {"characters": "\0\na\nb", "a": "plain", "empty": ""})
    return model


def test_metadata_keeps_its_nuls(described):
    described.metadata_props.add(key="a\0b", value="its\0own")
    custom = {entry.key: entry.value for entry in described.metadata_props}
    assert on_cpu(described.SerializeToString()).metadata == ortlane.Metadata(
        producer="p\0q",
        graph_name="g\0h",
        domain="\0d",
        description="doc\0",
        graph_description="\0\0",
        version=on_cpu(build(AFFINE)).metadata.version,
        custom=custom,
    )


def test_an_ort_files_metadata_keeps_its_nuls(described, tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    onnxruntime.InferenceSession(described.SerializeToString(), options, ["CPUExecutionProvider"])
    model = ortlane.Model(tmp_path / "model.ort", device="cpu")
    assert (model.metadata.producer, model.metadata.description) == ("p\0q", "doc\0")
