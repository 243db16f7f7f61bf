"""`SessionOptions` are honoured, overridden with a notice, or left to ORT."""

import ctypes
from pathlib import Path

import onnxruntime
import ortlane
import pytest
from onnxruntime import GraphOptimizationLevel, SessionOptions
from ortlane.dropin import FallbackWarning, opening, session_options

from . import models
from .models import assert_left_to_stock, assert_serves, unseen

FOLDER_KEY = "session.model_external_initializers_file_folder_path"


@pytest.fixture
def loads(monkeypatch):
    """The options of each model that a session loads."""
    seen = []

    def load(source, **options):
        seen.append(options)
        return ortlane.Model(source, **options)

    monkeypatch.setattr(opening, "Model", load)
    return seen


def test_readable_options_and_known_keys_are_honoured_without_the_patch(loads, path, stock):
    options = SessionOptions()
    options.intra_op_num_threads = 2
    options.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_BASIC
    unseen(options, "add_session_config_entry", "session.intra_op.allow_spinning", "0")
    session = ortlane.InferenceSession(path, options, ortlane_options={"lanes": 3})
    assert (loads[0]["threads"], loads[0]["optimization"]) == (2, "basic")
    assert loads[0]["session_config"] == {"session.intra_op.allow_spinning": "0"}
    assert session.report().lanes == 3
    assert session.get_session_options().intra_op_num_threads == 2
    assert_serves(session, stock)


def test_options_of_speed_alone_are_overridden_with_a_notice(path, stock):
    assert ortlane.InferenceSession(path, SessionOptions()).report().notices == []
    options = SessionOptions()
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.use_env_allocators", "1")
    session = ortlane.InferenceSession(path, options)
    arena, allocators = session.report().notices
    assert "enable_cpu_mem_arena" in arena and "use_env_allocators" in allocators
    assert arena in str(session.report())
    assert_serves(session, stock)


def test_profiling_goes_to_ort_and_writes_its_file(path, stock, tmp_path):
    options = SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    with pytest.warns(FallbackWarning, match="enable_profiling"):
        session = ortlane.InferenceSession(path, options)
    assert_left_to_stock(session, stock, "enable_profiling")
    assert "Mul" in Path(session.end_profiling()).read_text()


def test_saving_the_optimized_model_goes_to_ort_and_writes_its_file(path, stock, tmp_path):
    options = SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    with pytest.warns(FallbackWarning, match="optimized_model_filepath"):
        ortlane.InferenceSession(path, options)
    assert_serves(ortlane.InferenceSession(tmp_path / "optimized.onnx"), stock)


def test_asking_for_the_assignment_of_nodes_goes_to_ort(path):
    options = SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    with pytest.warns(FallbackWarning, match="record_ep_graph_assignment_info"):
        session = ortlane.InferenceSession(path, options)
    assert session.get_provider_graph_assignment_info()[0].ep_name == "CPUExecutionProvider"


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"disabled_optimizers": ["ConstantFolding"]}, "disabled_optimizers"),
        ({"read_config_from_model": 1}, "read from the model"),
    ],
)
def test_orts_own_keywords_go_to_ort(keywords, reason, path, stock):
    with pytest.warns(FallbackWarning, match=reason):
        session = ortlane.InferenceSession(path, **keywords)
    assert_left_to_stock(session, stock, reason)


def test_bytes_find_their_weights_in_the_configured_folder(stock, tmp_path):
    options = SessionOptions()
    options.add_session_config_entry(FOLDER_KEY, str(tmp_path))
    model = models.save_with_external_weights(tmp_path)
    assert_serves(ortlane.InferenceSession(model, options), stock)


def test_the_patch_sees_any_config_key_and_fixed_dimensions(patch, loads, path, stock):
    options = SessionOptions()
    options.add_session_config_entry("some.later.key", "yes")
    options.add_free_dimension_override_by_name("batch", 2)
    session = onnxruntime.InferenceSession(path, options)
    assert loads[0]["session_config"] == {"some.later.key": "yes"}
    assert session.get_inputs()[0].shape == [2, 3]
    assert_serves(session, stock)


def test_the_patch_sees_libraries_of_custom_operators(patch, loads, path, stock, tmp_path):
    library = tmp_path / "operators.so"
    models.build_operator_library(library)
    calls = ctypes.c_int.in_dll(ctypes.CDLL(str(library)), "calls")
    options = SessionOptions()
    options.register_custom_ops_library(str(library))
    assert calls.value == 1
    assert_serves(onnxruntime.InferenceSession(path, options), stock)
    assert loads[0]["custom_ops"] == [str(library)] and calls.value > 1


def test_the_session_keeps_a_copy_of_its_options(path):
    options = SessionOptions()
    options.intra_op_num_threads = 2
    session = ortlane.InferenceSession(path, options)
    options.intra_op_num_threads = 3
    assert session.get_session_options().intra_op_num_threads == 2


def test_a_flag_that_cancels_the_load_while_it_goes_on_fails_it(path):
    options = SessionOptions()
    progress = {"progress": lambda *_: options.set_load_cancellation_flag(True)}
    with pytest.raises(Exception, match="cancel"):
        ortlane.InferenceSession(path, options, ortlane_options=progress)


def test_forbidding_nodes_on_the_cpu_does_not_fail_the_trial_of_the_options():
    options = SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    config = session_options.translate(options, None, False).options["session_config"]
    assert config == {"session.disable_cpu_ep_fallback": "1"}


@pytest.mark.parametrize("name", ["grpahs", "device"])
def test_a_wrong_ortlane_option_is_refused_at_once(name, path):
    with pytest.raises(ortlane.Error, match=name):
        ortlane.InferenceSession(path, ortlane_options={name: "off"})
    with pytest.raises(ortlane.Error, match=name):
        ortlane.patch_onnxruntime(**{name: "off"})
