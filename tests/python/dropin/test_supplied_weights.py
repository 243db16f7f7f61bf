"""Weights and sizes that options supply take effect, whenever those options were made."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import ortlane
import pytest
from onnxruntime import OrtValue, RunOptions, SessionOptions
from ortlane.dropin import FallbackWarning

from . import models
from .models import AFFINE, assert_same, assert_serves, build, rows, unseen

WEIGHTS = np.float32([5, 6, 7])
IN_A_BRANCH = """
    branch (float[batch, 3] x) => (float[batch, 3] y) {
        total = ReduceSum<keepdims = 0>(x)
        yes = Equal(total, total)
        y = If(yes) <then_branch = taken () => (t) <float[3] w = {2, 3, 4}> { t = Mul(x, w) },
                     else_branch = other () => (e) { e = Neg(x) }>
    }"""
AS_A_CONSTANT = """
    constant (float[batch, 3] x) => (float[batch, 3] y) {
        w = Constant<value = float[3] {2, 3, 4}>()
        y = Mul(x, w)
    }"""


@pytest.fixture(params=["before_the_import", "after_it"])
def call(request):
    if request.param == "before_the_import":
        return unseen
    return lambda options, setter, *arguments: getattr(options, setter)(*arguments)


def assert_supplied(model, options, providers, setter):
    with pytest.warns(FallbackWarning, match=setter):
        session = ortlane.InferenceSession(model, options, providers)
    assert_same(session.run(["y"], {"x": rows(0)}), [rows(0) * WEIGHTS])


@pytest.mark.parametrize("graph", [AFFINE, IN_A_BRANCH, AS_A_CONSTANT], ids=["main", "if", "node"])
def test_a_supplied_initializer_changes_the_answer(graph, call, providers, device):
    options, value = SessionOptions(), OrtValue.ortvalue_from_numpy(WEIGHTS)
    call(options, "add_initializer", "w", value)
    with pytest.warns(FallbackWarning, match="add_initializer"):
        session = ortlane.InferenceSession(build(graph), options, providers)
    # On CUDA, ONNX Runtime itself passes over a supplied weight that lies on the host.
    plain = onnxruntime.InferenceSession(build(graph), options, providers)
    wanted = [rows(0) * WEIGHTS] if device == "cpu" else plain.run(["y"], {"x": rows(0)})
    assert_same(session.run(["y"], {"x": rows(0)}), wanted)


def test_an_initializer_for_another_model_leaves_this_one_on_ortlane(call, path, stock, providers):
    options, value = SessionOptions(), OrtValue.ortvalue_from_numpy(WEIGHTS)
    call(options, "add_initializer", "elsewhere", value)
    assert_serves(ortlane.InferenceSession(path, options, providers), stock)
    options.add_initializer("w", value)  # The load has left the options as they were.


def test_supplied_external_data_changes_the_answer(call, providers, tmp_path):
    model = onnx.load_from_string(models.save_with_external_weights(tmp_path))
    location = model.graph.initializer[0].external_data[0].value
    value = OrtValue.ortvalue_from_numpy(WEIGHTS)
    for setter, *arguments in (
        ("add_external_initializers", ["w"], [value]),
        ("add_external_initializers_from_files_in_memory", [location], [WEIGHTS], [12]),
    ):
        options = SessionOptions()
        call(options, setter, *arguments)
        assert_supplied(tmp_path / "model.onnx", options, providers, setter)


def test_a_dimension_that_is_fixed_by_name_stays_on_ortlane(call, path, stock, providers):
    options = SessionOptions()
    call(options, "add_free_dimension_override_by_name", "batch", 2)
    session = ortlane.InferenceSession(path, options, providers)
    assert session.get_inputs()[0].shape == [2, 3]
    assert_serves(session, stock)


def test_a_dimension_that_is_fixed_by_denotation_goes_to_ort(call):
    model, options = onnx.load_from_string(build(AFFINE)), SessionOptions()
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    call(options, "add_free_dimension_override_by_denotation", "DATA_BATCH", 2)
    with pytest.warns(FallbackWarning, match="denotation"):
        session = ortlane.InferenceSession(model.SerializeToString(), options)
    assert session.get_inputs()[0].shape == [2, 3]


def test_an_adapter_changes_the_answer_of_its_calls(call, stock, providers, tmp_path):
    adapter, options = models.adapter_for(WEIGHTS, tmp_path), RunOptions()
    call(options, "add_active_adapter", adapter)
    session = ortlane.InferenceSession(models.overridable(), providers=providers)
    with pytest.warns(FallbackWarning, match="add_active_adapter"):
        assert_same(session.run(["y"], {"x": rows(0)}, options), [rows(0) * WEIGHTS])
    assert_serves(session, stock)


def test_an_adapter_is_found_in_options_that_are_terminated_at_first(tmp_path):
    adapter, options = models.adapter_for(WEIGHTS, tmp_path), RunOptions()
    unseen(options, "add_active_adapter", adapter)
    session, options.terminate = ortlane.InferenceSession(models.overridable()), True
    with pytest.raises(Exception, match="terminate"):
        session.run(["y"], {"x": rows(0)}, options)
    options.terminate = False
    with pytest.warns(FallbackWarning, match="add_active_adapter"):
        assert_same(session.run(["y"], {"x": rows(0)}, options), [rows(0) * WEIGHTS])


def test_an_adapter_may_join_options_that_are_in_use(tmp_path):
    adapter, options = models.adapter_for(WEIGHTS, tmp_path), RunOptions()
    session = ortlane.InferenceSession(models.overridable())
    assert_same(session.run(["y"], {"x": rows(0)}, options), [rows(0) * np.float32([2, 3, 4])])
    options.add_active_adapter(adapter)
    with pytest.warns(FallbackWarning, match="add_active_adapter"):
        assert_same(session.run(["y"], {"x": rows(0)}, options), [rows(0) * WEIGHTS])


def test_weights_for_the_next_session_do_not_reach_this_ones_second_load(path, stock):
    options, value = SessionOptions(), OrtValue.ortvalue_from_numpy(WEIGHTS)
    session = ortlane.InferenceSession(path, options)
    options.add_initializer("w", value)
    verbose = RunOptions()
    verbose.log_severity_level = 1
    with pytest.warns(FallbackWarning, match="log_severity_level"):
        assert_same(session.run(None, {"x": rows(0)}, verbose), stock.run(None, {"x": rows(0)}))


def test_a_model_in_orts_format_gets_its_supplied_weights(path, tmp_path):
    saving = SessionOptions()
    saving.optimized_model_filepath = str(tmp_path / "affine.ort")
    onnxruntime.InferenceSession(path, saving)
    options, value = SessionOptions(), OrtValue.ortvalue_from_numpy(WEIGHTS)
    unseen(options, "add_initializer", "w", value)
    with pytest.warns(FallbackWarning, match="supply its weights"):
        session = ortlane.InferenceSession(
            tmp_path / "affine.ort", options, ortlane_options={"lanes": 1}
        )
    assert_same(session.run(["y"], {"x": rows(0)}), [rows(0) * WEIGHTS])


LATE_IMPORT = """
import sys, warnings, numpy as np, onnxruntime as ort
path, provider = sys.argv[1:]
ordinary, supplying = ort.SessionOptions(), ort.SessionOptions()
ordinary.intra_op_num_threads = 1
ordinary.add_session_config_entry("session.intra_op.allow_spinning", "0")
value = ort.OrtValue.ortvalue_from_numpy(np.float32([5, 6, 7]))
supplying.add_initializer("w", value)

from ortlane import InferenceSession
# ONNX Runtime uses a supplied value only on the device where it lies.
for options, provider in (ordinary, provider), (supplying, "CPUExecutionProvider"):
    more = {} if provider.startswith("CUDA") else {"max_batch": 4}
    with warnings.catch_warnings(record=True) as warned:
        session = InferenceSession(path, options, [provider], ortlane_options=more)
    (y,) = session.run(["y"], {"x": np.ones((1, 3), "f")})
    print(y[0, 0], len(warned), session.report().lanes > 0)
"""


def test_a_program_that_imports_ortlane_last_is_fast_where_it_can_be_and_right(path, providers):
    printed = subprocess.check_output([sys.executable, "-c", LATE_IMPORT, path, *providers])
    assert printed.decode().splitlines() == ["2.0 0 True", "5.0 1 False"]
