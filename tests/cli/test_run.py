"""`ortlane run`: its results, how it names inputs, and what it prints."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from cli_models import dense_model, identity_model, port, save_model
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper

X = np.random.default_rng(1).standard_normal((5, 4), np.float32)
BIAS = np.array([0.5, -1, 2], np.float32)


@pytest.fixture
def dense(ortlane) -> str:
    np.save("x.npy", X)
    np.save("bias.npy", BIAS)
    np.savez("both.npz", bias=BIAS, x=X)
    Path("both.json").write_text(json.dumps({"x": X.tolist(), "bias": BIAS.tolist()}))
    onnx.save_tensor(numpy_helper.from_array(X, "x"), "input_0.pb")
    return dense_model()


@pytest.mark.parametrize(
    "inputs",
    [
        ["x=x.npy", "bias=bias.npy"],
        ["both.npz"],
        ["both.json"],
        ["input_0.pb", "bias=both.npz"],
        ["bias=both.json", "x=input_0.pb"],
    ],
)
def test_results_match_plain_onnx_runtime(ortlane, dense, inputs):
    plain = onnxruntime.InferenceSession(dense, providers=["CPUExecutionProvider"])
    scores, best = plain.run(None, {"x": X, "bias": BIAS})
    flags = [word for text in inputs for word in ("-i", text)]
    got = ortlane.results(*flags, dense, "--precision", "fp32")
    assert list(got) == ["scores", "best"]
    assert_allclose(got["scores"], scores, atol=1e-5, strict=True)
    assert_array_equal(got["best"], best, strict=True)


def test_outputs_picks_results_in_the_order_asked(ortlane, dense):
    assert list(ortlane.results("--outputs", "best", dense, "-i", "both.npz")) == ["best"]
    both = ortlane.results(dense, "-i", "both.npz", "--outputs", "best", "--outputs", "scores")
    assert list(both) == ["best", "scores"]
    assert '"scores", "best"' in ortlane.error("run", dense, "-i", "both.npz", "--outputs", "z")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (["x.npy"], "-i NAME=FILE"),
        (["x=x.npy"], 'Input "bias" is missing'),
        (["z=x.npy"], 'no input "z". Its inputs are "x", "bias"'),
        (["x=gone.npy"], 'Cannot read "gone.npy". No such file'),
        (["gone.npy"], 'Cannot read "gone.npy". No such file'),
        (["x=."], "a folder"),
        (["both.npz", "x=x.npy"], 'Input "x" is given twice'),
        (["x=bias.npy", "bias=bias.npy"], "must be float32 [batch,4] but is float32 [3]"),
        (["other.npz"], 'holds "labels", which is no input'),
        (["bias=other.npz"], 'has no tensor "bias". Its tensors are "x", "labels"'),
    ],
)
def test_wrong_inputs_are_named(ortlane, dense, inputs, message):
    np.savez("other.npz", x=X, labels=BIAS)
    flags = [word for text in inputs for word in ("-i", text)]
    assert message in ortlane.error("run", dense, *flags)


def test_a_lone_tensor_feeds_a_lone_input_with_a_note(ortlane):
    np.savez("x.npz", X)
    result = ortlane.json("run", identity_model(), "-i", "x.npz")
    assert result["outputs"][0]["values"] == X.ravel().tolist()
    assert '"arr_0"' in result["notes"][0]


@pytest.mark.parametrize(
    ("name", "file", "argument"),
    [
        ("x", "lr=0.1.npy", "lr=0.1.npy"),
        ("x", "lr=0.1.npy", "x=lr=0.1.npy"),
        ("a=b", "c=d.npy", "a=b=c=d.npy"),
        ("x", "x=1.npy", "x=1.npy"),
        ("input:0", "[a,b]", "[a,b]"),
        ("入力", "données de 試験.NPY", "入力=données de 試験.NPY"),
    ],
)
def test_names_and_paths_may_hold_any_character(ortlane, name, file, argument):
    with open(file, "wb") as stream:
        np.save(stream, X)
    assert_array_equal(ortlane.results(identity_model(source=name), "-i", argument)["y"], X)


def test_an_argument_with_two_readings_is_not_guessed(ortlane):
    np.save("x=a.npy", X)
    np.save("a.npy", BIAS)
    assert "two ways" in ortlane.refusal("x=a.npy", status=2)
    assert_array_equal(ortlane.echo("./x=a.npy", np.float32), X)
    assert_array_equal(ortlane.echo("x=./a.npy", np.float32), BIAS)


@pytest.mark.linux
def test_an_input_may_be_a_pipe(ortlane):
    assert ortlane.results(identity_model(), "-i", "/dev/stdin", input="[1, 2]")["y"].sum() == 3


def test_an_initializer_may_be_overridden(ortlane):
    node = helper.make_node("Add", ["x", "bias"], ["y"])
    model = save_model([node], [port("x"), port("bias", shape=[3])], [port("y")], {"bias": BIAS})
    Path("one.json").write_text("[1, 1, 1]")
    assert_array_equal(ortlane.results(model, "-i", "one.json")["y"], BIAS + 1)
    assert_array_equal(ortlane.results(model, "-i", "one.json", "-i", "bias=one.json")["y"], 2)


def test_the_summary_shows_each_output_and_the_device(ortlane):
    np.save("x.npy", np.array([[0.1, np.nan, 3, 4, 5], [6, 7, 8, 9, -10]], np.float32))
    lines = ortlane("run", identity_model(), "-i", "x.npy").stdout.splitlines()
    assert lines[:3] == [
        "y: float32 [2,5]",
        "  0.1, nan, 3, 4, 5, 6, 7, 8, ...",
        "  min -10, max 9, mean 3.56667, without 1 NaN",
    ]
    result = ortlane.json("run", "model.onnx", "-i", "x.npy")
    assert lines[3].startswith(f"Ran on {result['device']} ")
    assert result["device_reason"]
    assert result["device_reason"] in lines[3]


@pytest.mark.parametrize(
    ("array", "values"),
    [
        (np.array([np.nan, np.inf, -np.inf, 0.1]), ["NaN", "Infinity", "-Infinity", 0.1]),
        (np.array([2**64 - 1, 0], np.uint64), [2**64 - 1, 0]),
        (np.array([[-(2**63)], [1]]), [-(2**63), 1]),
        (np.array(True), [True]),
        (np.array(["é", '"']), ["é", '"']),
        (np.zeros((0, 3)), []),
    ],
)
def test_json_holds_every_value_exactly(ortlane, array, values):
    np.save("x.npy", array)
    (output,) = ortlane.json("run", identity_model(array.dtype), "-i", "x.npy")["outputs"]
    assert (output["name"], output["shape"], output["values"]) == ("y", list(array.shape), values)


def test_json_beside_a_file_names_it_and_leaves_the_values_out(ortlane, dense):
    result = ortlane.json("run", dense, "-i", "both.npz", "-o", "out.npz")
    assert (result["version"], result["file"]) == (1, "out.npz")
    assert "values" not in result["outputs"][0]
    assert result["outputs"][0]["max"] == np.load("out.npz")["scores"].max()


def test_names_cannot_drive_the_terminal(ortlane):
    name = "a\x1b[2J\n\x9bb"
    model = identity_model(str, source=name + "in", result=name)
    np.savez("x.npz", **{name: np.array([name])})
    good = ortlane("run", model, "-i", "x.npz")
    bad = ortlane("run", model, "-i", name, status=1)
    for text in (good.stdout, good.stderr, bad.stderr):
        assert "a\\x1b[2J\\x0a\\xc2\\x9bb" in text
        assert not {"\x1b", "\x9b"} & set(text)
    assert ortlane.json("run", model, "-i", "x.npz")["outputs"][0]["name"] == name


def test_bytes_that_are_not_text_leave_json_valid(ortlane):
    np.save("x.npy", np.array([b"a\xff"]))
    result = ortlane.json("run", identity_model(str), "-i", "x.npy")
    assert result["outputs"][0]["values"] == ["a\ufffd"]


def test_a_sequence_goes_in_and_out_in_numbered_parts(ortlane):
    xs, ys = (helper.make_tensor_sequence_value_info(n, TensorProto.FLOAT, None) for n in "xy")
    model = save_model([helper.make_node("Identity", ["x"], ["y"])], [xs], [ys])
    np.savez("x.npz", **{f"x/{index}": np.arange(index, dtype=float) for index in range(12)})
    got = ortlane.results(model, "-i", "x.npz")
    assert list(got) == [f"y/{index}" for index in range(12)]
    assert_array_equal(got["y/11"], np.arange(11, dtype=np.float32), strict=True)
    assert "y: sequence of 12\n  0: float32 [0]" in ortlane("run", model, "-i", "x.npz").stdout
    assert ortlane.json("run", model, "-i", "x.npz")["outputs"][0]["items"][2]["values"] == [0, 1]
    np.savez("gap.npz", **{"x/0": BIAS, "x/2": BIAS})
    assert '"x/2" is no part of input "x"' in ortlane.error("run", model, "-i", "gap.npz")


def test_a_map_goes_in_and_out_as_keys_and_values(ortlane):
    floats = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    mapping = helper.make_map_type_proto(TensorProto.STRING, floats)
    ml = {"domain": "ai.onnx.ml"}
    nodes = [
        helper.make_node("DictVectorizer", ["m"], ["row"], string_vocabulary=["a", "b"], **ml),
        helper.make_node("ZipMap", ["row"], ["y"], classlabels_strings=["cat", "dog"], **ml),
    ]
    result = helper.make_value_info("y", helper.make_sequence_type_proto(mapping))
    model = save_model(nodes, [helper.make_value_info("m", mapping)], [result])
    Path("m.json").write_text('{"m/keys": ["b", "a"], "m/values": [0.75, 0.25]}')
    got = {name: part.tolist() for name, part in ortlane.results(model, "-i", "m.json").items()}
    assert got == {"y/0/keys": ["cat", "dog"], "y/0/values": [0.25, 0.75]}
    assert '"cat": 0.25, "dog": 0.75' in ortlane("run", model, "-i", "m.json").stdout
    assert 'needs "m/values" too' in ortlane.error("run", model, "-i", "m/keys=m.json")
