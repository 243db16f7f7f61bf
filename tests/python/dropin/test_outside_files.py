"""A model reads no file outside its folder, not even by falling back to plain ONNX Runtime."""

import numpy as np
import onnx
import ortlane
import pytest
from onnx import TensorProto, helper, numpy_helper

MARKER = np.float32([1, 2, 3, 4])
OPSETS = [helper.make_opsetid("", 17), helper.make_opsetid("own", 1)]


def model_with(place, location):
    """y is a weight, which lies in the file at `location`."""
    weight = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[4])
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=location)
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [4])
    graph = helper.make_graph([helper.make_node("Identity", ["w"], ["y"])], "g", [], [y])
    constant, functions = helper.make_node("Constant", [], ["w"], value=weight), []
    if place == "initializer":
        graph.initializer.append(weight)
    elif place == "sparse":
        indices = numpy_helper.from_array(np.arange(4, dtype=np.int64))
        graph.sparse_initializer.append(helper.make_sparse_tensor(weight, indices, [4]))
    elif place == "constant":
        graph.node.insert(0, constant)
    else:
        functions.append(helper.make_function("own", "Weight", [], ["w"], [constant], OPSETS[:1]))
        graph.node.insert(0, helper.make_node("Weight", [], ["w"], domain="own"))
    return helper.make_model(graph, ir_version=9, opset_imports=OPSETS, functions=functions)


@pytest.mark.parametrize("opener", [ortlane.Model, ortlane.InferenceSession])
@pytest.mark.parametrize("place", ["initializer", "sparse", "constant", "function"])
def test_only_a_file_inside_is_read(opener, place, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    for file in tmp_path / "marker", folder / "inside":
        MARKER.tofile(file)
    (folder / "link").symlink_to("../marker")

    def load(location):
        onnx.save(model_with(place, location), folder / "model.onnx")
        return opener(folder / "model.onnx")

    inside = load("inside")
    y = inside.run({})["y"] if opener is ortlane.Model else inside.run(None, {})[0]
    np.testing.assert_array_equal(y, MARKER)
    for location in "../marker", str(tmp_path / "marker"), "link":
        with pytest.raises(ortlane.Error, match="outside the model's folder"):
            load(location)
