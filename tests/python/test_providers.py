"""A plugin of the tests' own, and OpenVINO on the CPU if the runtime has it built in."""

from pathlib import Path

import numpy as np
import onnxruntime
import ortlane
import pytest
from python_support import build, on_cpu, oracle

PLUGIN = {
    "provider": "tanh",
    "provider_library": Path(ortlane.__file__).parents[2] / "lib/libtanh_provider.so",
}
# Some CPUs would otherwise compute in bfloat16.
FULL_PRECISION = '{"CPU": {"INFERENCE_PRECISION_HINT": "f32"}}'
OPENVINO = {
    "provider": "OpenVINOExecutionProvider",
    "provider_options": {"device_type": "CPU", "load_config": FULL_PRECISION},
}
needs_openvino = pytest.mark.skipif(
    OPENVINO["provider"] not in onnxruntime.get_available_providers(),
    reason="needs onnxruntime-openvino, which `make test-providers` installs",
)
on_each_provider = pytest.mark.parametrize(
    ("name", "provider"),
    [("tanh", PLUGIN), pytest.param("openvino", OPENVINO, marks=needs_openvino)],
)

WEIGHTS = ", ".join(map(str, np.random.default_rng(1).normal(size=64 * 64).round(3)))
LAYER = build(f"""(float[n, 64] x) => (float[n, 64] y) <float[64, 64] w = {{{WEIGHTS}}}>
    {{ product = MatMul(x, w)  y = Tanh(product) }}""")
SUMS = build("""(float[n, 64] y, float[n, 64] sum) => (float[n, 64] z, float[n, 64] next)
    { next = Add(sum, y)  z = Tanh(next) }""")
# Neither has anything of ai.onnx.ml.
SCALER = "ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>"
DECLINED = build(f"(float[n, 64] x) => (float[n, 64] y) {{ y = {SCALER}(x) }}")
PARTLY_DECLINED = build(f"(float[n, 64] x) => (float[n, 64] y) {{ t = Tanh(x)  y = {SCALER}(t) }}")


def rows(random, count):
    return {"x": random.normal(size=(count, 64)).astype(np.float32)}


def assert_close(got, wanted):
    np.testing.assert_allclose(got, wanted, atol=1e-4)


@on_each_provider
def test_concurrent_calls_are_batched_and_each_gets_its_own_answer(name, provider, random):
    with ortlane.Model(LAYER, max_batch=8, **provider) as model:
        calls = [rows(random, count) for count in (1, 3, 2, 19, 1, 1) * 4]
        futures = [model.submit(inputs) for inputs in calls]
        for inputs, future in zip(calls, futures, strict=True):
            assert_close(future.result()["y"], oracle(LAYER, inputs)["y"])
    assert model.report().provider == name
    assert model.stats()["batched_rows"] == 27 * 4


@on_each_provider
def test_a_pipeline_joins_providers_and_keeps_state(name, provider, random):
    models = [on_cpu(LAYER), ortlane.Model(SUMS, **provider)]
    with ortlane.Pipeline(models, state={"sum": "next"}, max_batch=4) as both:
        sequence = both.sequence()
        total = 0
        for _ in range(5):
            inputs = rows(random, 1)
            total += oracle(LAYER, inputs)["y"]
            assert_close(sequence.run(inputs)["z"], np.tanh(total))
    assert models[1].report().provider == name


@on_each_provider
def test_a_model_of_which_the_provider_takes_nothing_is_refused(name, provider):
    with pytest.raises(ortlane.Error, match=f"{name} takes none.*Scaler on cpu") as caught:
        ortlane.Model(DECLINED, **provider)
    assert caught.value.code == "unsupported"


@on_each_provider
def test_declined_nodes_are_reported_or_refused(name, provider, random):
    inputs = rows(random, 3)
    with ortlane.Model(PARTLY_DECLINED, **provider) as model:
        assert_close(model.run(inputs)["y"], oracle(PARTLY_DECLINED, inputs)["y"])
        assert f"{name} declines 1 of 2 nodes, which leaves Scaler on cpu" in str(model.report())
    strict = {"session.disable_cpu_ep_fallback": "1"}
    with pytest.raises(ortlane.Error, match="fallback"):
        ortlane.Model(PARTLY_DECLINED, session_config=strict, **provider)


def test_provider_options_reach_a_plugin():
    with pytest.raises(ortlane.Error, match="not today"):
        ortlane.Model(LAYER, provider_options={"refuse": "not today"}, **PLUGIN)


def test_a_plugin_runs_on_the_device_named_or_says_which_it_has():
    assert ortlane.Model(LAYER, device="cpu", **PLUGIN).report().device_name.endswith("cpu:0")
    with pytest.raises(ortlane.Error, match=r'no device "npu"\. It has "cpu:0"'):
        ortlane.Model(LAYER, device="npu", **PLUGIN)


@needs_openvino
def test_a_built_in_provider_is_told_its_device_in_its_options():
    # Plain ONNX Runtime would run it all on its CPU provider.
    with pytest.raises(ortlane.Error, match="takes none"):
        ortlane.Model(LAYER, provider="openvino", provider_options={"device_type": "ABACUS"})
    with pytest.raises(ortlane.Error, match="provider_options"):
        ortlane.Model(LAYER, device="cpu", **OPENVINO)
