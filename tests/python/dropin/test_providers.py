"""A provider list falls through in order, and says why."""

import onnxruntime
import ortlane
import pytest
from onnxruntime.capi import _pybind_state as native
from ortlane.dropin import FallbackWarning
from ortlane.dropin.fallback import NeedsStockError
from ortlane.dropin.providers import AZURE, CPU, CUDA, TENSORRT, choices

from .models import assert_left_to_stock, assert_serves

# No machine has this one, so the CUDA provider fails to load even where there is a GPU.
ABSENT_GPU = (CUDA, {"device_id": 99})


@pytest.fixture
def gpu_wheel(monkeypatch):
    """Lists the providers of `onnxruntime-gpu`, with TensorRT's libraries missing."""

    def refuse(*_):
        raise RuntimeError("Please install TensorRT libraries")

    monkeypatch.setattr(native, "get_available_providers", lambda: [TENSORRT, CUDA, CPU])
    monkeypatch.setattr(native, "register_tensorrt_plugins_as_custom_ops", refuse, raising=False)


@pytest.mark.parametrize("asked", [None, [], [CPU], [(CPU, {})]])
def test_the_cpu_is_listed_as_ort_lists_it(asked, path, stock):
    session = ortlane.InferenceSession(path, providers=asked)
    assert session.get_providers() == stock.get_providers()
    assert_serves(session, stock)


def test_the_cpu_wheels_own_list_is_served(path, stock):
    session = ortlane.InferenceSession(path, providers=[AZURE, CPU])
    assert session.get_providers() == [AZURE, CPU]
    assert_serves(session, stock)


def test_a_provider_that_is_not_installed_is_skipped_with_one_warning(path, stock):
    with pytest.warns(FallbackWarning, match="CoreML.*does not have it") as caught:
        session = ortlane.InferenceSession(path, providers=["CoreMLExecutionProvider"])
    assert [warning.filename for warning in caught] == [__file__]
    assert session.get_providers() == [CPU]
    assert_serves(session, stock)


def test_providers_that_do_not_load_are_skipped_in_order_with_the_cause(gpu_wheel, path, stock):
    with pytest.warns(FallbackWarning) as caught:
        session = ortlane.InferenceSession(path, providers=[TENSORRT, ABSENT_GPU, CPU])
    with pytest.raises(ortlane.Error) as cause:
        ortlane.Model(path, device="cuda:99")
    first, second = (str(warning.message) for warning in caught)
    assert TENSORRT in first and "Please install TensorRT" in first
    assert CUDA in second and str(cause.value) in second
    assert session.get_providers() == [CPU]
    assert_serves(session, stock)


def test_a_provider_that_works_and_is_not_ours_goes_to_ort_without_its_graphs(
    gpu_wheel, monkeypatch, path, stock
):
    seen = []
    monkeypatch.setattr(native, "register_tensorrt_plugins_as_custom_ops", lambda *_: None)
    initialize = native.InferenceSession.initialize_session

    def initialize_on_cpu(self, names, options, disabled):
        seen.append((names, options))
        initialize(self, [CPU], [{}], disabled)

    monkeypatch.setattr(native.InferenceSession, "initialize_session", initialize_on_cpu)
    asked = [(TENSORRT, {"trt_cuda_graph_enable": True, "trt_fp16_enable": 1})]
    with pytest.warns(FallbackWarning, match="trt_cuda_graph_enable is switched off"):
        session = ortlane.InferenceSession(path, providers=asked)
    assert seen == [([TENSORRT], [{"trt_fp16_enable": "1"}])]
    assert_left_to_stock(session, stock, TENSORRT)


def test_cuda_options_become_the_models(gpu_wheel):
    given = {
        "device_id": "1",
        "arena_extend_strategy": "kNextPowerOfTwo",
        "cudnn_conv_algo_search": "EXHAUSTIVE",
        "do_copy_in_default_stream": "True",
        "enable_cuda_graph": "1",
        "gpu_mem_limit": "4096",
        "use_tf32": "0",
    }
    choice = next(choices({CUDA: given}, pytest.fail))
    assert choice.options == {
        "device": "cuda:1",
        "memory_limit": 4096,
        "provider_options": {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0"},
    }
    noticed = [key for key in given if any(key in notice for notice in choice.notices)]
    assert noticed == ["arena_extend_strategy", "cudnn_conv_algo_search", "enable_cuda_graph"]


def test_tensorrts_graph_option_carries_over_to_cuda(gpu_wheel):
    skipped = {}
    asked = {TENSORRT: {"trt_cuda_graph_enable": "True"}, CUDA: {}}
    choice = next(choices(asked, skipped.__setitem__))
    assert choice.provider == CUDA and list(skipped) == [TENSORRT]
    assert "trt_cuda_graph_enable means ortlane's graphs" in choice.notices[0]


@pytest.mark.parametrize("key", ["user_compute_stream", "gpu_external_alloc"])
def test_the_callers_own_stream_or_allocator_needs_ort(key, gpu_wheel):
    with pytest.raises(NeedsStockError, match=key):
        next(choices({CUDA: {key: "1234"}}, pytest.fail))


def test_orts_graph_option_never_gives_a_stale_answer(path, stock, providers, device):
    session = ortlane.InferenceSession(path, None, providers, [{"enable_cuda_graph": True}])
    assert_serves(session, stock)
    assert (session.stats()["graph_replays"] > 0) == (device == "cuda")
    assert "enable_cuda_graph" in str(session.report())


def test_every_option_that_ort_reports_is_taken_back(path, stock, providers):
    reported = onnxruntime.InferenceSession(path, providers=providers).get_provider_options()
    session = ortlane.InferenceSession(path, None, providers, [reported[providers[0]]])
    assert session.get_providers()[0] == providers[0]
    assert_serves(session, stock)


def test_set_providers_moves_the_session(path, stock, providers, device):
    session = ortlane.InferenceSession(path)
    assert_serves(session, stock)
    session.set_providers(providers)
    assert session.stats()["requests"] == 0
    assert session.report().device.startswith(device)
    assert_serves(session, stock)
