"""`SessionOptions` and `RunOptions` are honoured, overridden with a notice, or left to ORT."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import ortlane
import pytest
from onnxruntime import GraphOptimizationLevel, OrtValue, RunOptions, SessionOptions
from ortlane.dropin import FallbackWarning, opening

from . import models
from .models import assert_left_to_stock, assert_same, assert_serves, rows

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
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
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


def test_a_load_that_needs_an_unseen_setting_falls_back(stock, tmp_path):
    model = models.save_with_external_weights(tmp_path)
    weights = OrtValue.ortvalue_from_numpy(np.float32([2, 3, 4]))
    options = SessionOptions()
    options.add_external_initializers(["w"], [weights])
    with pytest.warns(FallbackWarning, match="ortlane cannot load it"):
        session = ortlane.InferenceSession(model, options)
    assert_left_to_stock(session, stock, "Set base_dir")


def test_the_patch_sees_any_config_key_and_fixed_dimensions(patch, loads, path, stock):
    options = SessionOptions()
    options.add_session_config_entry("some.later.key", "yes")
    options.add_free_dimension_override_by_name("batch", 2)
    session = onnxruntime.InferenceSession(path, options)
    assert loads[0]["session_config"] == {"some.later.key": "yes"}
    assert session.get_inputs()[0].shape == [2, 3]
    assert_serves(session, stock)


def test_the_patch_sees_libraries_of_custom_operators(patch, path, stock, tmp_path):
    library = tmp_path / "operators.so"
    code = "int calls; void* RegisterCustomOps(void* options, void* api) { ++calls; return 0; }"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=code, text=True, check=True)
    calls = ctypes.c_int.in_dll(ctypes.CDLL(str(library)), "calls")
    options = SessionOptions()
    options.register_custom_ops_library(str(library))
    assert calls.value == 1
    assert_serves(onnxruntime.InferenceSession(path, options), stock)
    assert calls.value == 2


def test_a_supplied_initializer_goes_to_ort_and_changes_the_answer(patch, path):
    weights = OrtValue.ortvalue_from_numpy(np.float32([5, 6, 7]))
    options = SessionOptions()
    options.add_initializer("w", weights)
    with pytest.warns(FallbackWarning, match="add_initializer"):
        session = onnxruntime.InferenceSession(path, options)
    assert_same(session.run(["y"], {"x": rows(0)}), [rows(0) * weights.numpy()])


def test_a_call_with_an_adapter_goes_to_ort_and_changes_the_answer(patch, stock, tmp_path):
    weights, file = np.float32([5, 6, 7]), str(tmp_path / "w.onnx_adapter")
    content = onnxruntime.AdapterFormat()
    content.set_parameters({"w": OrtValue.ortvalue_from_numpy(weights)})
    content.export_adapter(file)
    adapter, options = onnxruntime.LoraAdapter(), RunOptions()
    adapter.Load(file)
    options.add_active_adapter(adapter)
    session = onnxruntime.InferenceSession(models.overridable())
    with pytest.warns(FallbackWarning, match="add_active_adapter"):
        assert_same(session.run(["y"], {"x": rows(0)}, options), [rows(0) * weights])
    assert_serves(session, stock)


def test_arena_shrinkage_gives_memory_back(session, stock, monkeypatch):
    trimmed = []
    monkeypatch.setattr(ortlane.Model, "trim", lambda model: trimmed.append(model))
    shrinking = RunOptions()
    shrinking.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    for seed, (options, trims) in enumerate([(RunOptions(), 0), (shrinking, 1), (shrinking, 2)]):
        feed = {"x": rows(seed)}
        assert_same(session.run(None, feed, options), stock.run(None, feed))
        assert len(trimmed) == trims


@pytest.mark.parametrize("name", ["grpahs", "device"])
def test_a_wrong_ortlane_option_is_refused_at_once(name, path):
    with pytest.raises(ortlane.Error, match=name):
        ortlane.InferenceSession(path, ortlane_options={name: "off"})
    with pytest.raises(ortlane.Error, match=name):
        ortlane.patch_onnxruntime(**{name: "off"})
