"""The providers that own their device memory.

ORTLANE_TEST_PROVIDER names one: `make test-webgpu` sets "webgpu", and `make test-windows` "dml".
"""

import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import ortlane
import pytest
from python_support import AFFINE, build, fails, on_cpu, oracle, rows

NAME = os.environ.get("ORTLANE_TEST_PROVIDER")
pytestmark = pytest.mark.skipif(not NAME, reason="needs DirectML or WebGPU")
MODELS = Path(os.environ.get("ORTLANE_MODELS") or Path(__file__).parents[2] / "build/models")
DEVICE = f"{NAME}:0"


def layer(source: str, result: str, seed: int) -> bytes:
    weights = ", ".join(map(str, np.random.default_rng(seed).normal(size=64 * 64).round(3) / 8))
    return build(f"""(float[n, 64] {source}) => (float[n, 64] {result})
        <float[64, 64] w = {{{weights}}}> {{ p = MatMul({source}, w)  {result} = Tanh(p) }}""")


FIRST = layer("x", "y", 1)
SECOND = layer("y", "z", 2)
SUMS = build("""(float[n, 64] x, float[n, 64] sum) => (float[n, 64] y, float[n, 64] next)
    { next = Add(sum, x)  y = Tanh(next) }""")


def load(model, **options) -> ortlane.Model:
    if NAME == "webgpu":
        import onnxruntime_ep_webgpu

        options["provider_library"] = onnxruntime_ep_webgpu.get_library_path()
    return ortlane.Model(model, provider=NAME, **options)


def wide(random, count=2):
    return random.standard_normal((count, 64), dtype=np.float32)


def first(x):
    return oracle(FIRST, {"x": x})["y"]


def both(x):
    return oracle(SECOND, {"y": first(x)})["z"]


def assert_close(got, wanted, tolerance=1e-4):
    np.testing.assert_allclose(got, wanted, atol=tolerance, strict=True)


def reasons(model) -> str:
    return " ".join(fallback.reason for fallback in model.report().fallbacks)


def real_inputs(name, random):
    if name == "ocr":
        return {"x": random.uniform(-1, 1, (1, 3, 48, 96)).astype(np.float32)}
    ids = random.integers(1000, 20000, (1, 8))
    return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


@pytest.mark.parametrize("name", ["ocr", "minilm"])
def test_a_real_model_has_the_answers_of_the_cpu_eagerly_and_as_a_graph(name, random):
    file = MODELS / f"{name}.onnx"
    cpu = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    with load(file) as model:
        for call in range(4):
            inputs = real_inputs(name, random)
            (got,) = model.run(inputs).values()
            wanted = cpu.run(None, inputs)[0]
            print(
                f"{name} on {model.device}, call {call}: differs by {abs(got - wanted).max():.1e}"
            )
            assert_close(got, wanted, 1e-3)
        stats = model.stats()
        assert (stats["eager_runs"], stats["graph_replays"]) == (2, 2), model.report()


def test_twenty_inputs_through_one_reused_buffer_each_get_their_own_answer(random):
    x, results = wide(random), []
    with load(FIRST, graphs="require") as model:
        assert model.device == model.report().device == DEVICE
        for _ in range(20):
            x[:] = wide(random)
            results.append((model.run({"x": x})["y"], first(x)))
        assert (model.stats()["graph_replays"], model.stats()["eager_runs"]) == (20, 0)
    for got, wanted in results:
        assert_close(got, wanted)


def test_each_shape_has_a_graph_of_its_own_until_a_trim(random):
    with load(FIRST) as model:
        for count in [1, 3] * 5:
            x = wide(random, count)
            assert_close(model.run({"x": x})["y"], first(x))
        assert sorted(plan.replays for plan in model.report().plans) == [3, 3]
        model.trim(plans=True)
        assert model.stats()["plans"] == 0
        assert_close(model.run({"x": x})["y"], first(x))


@pytest.mark.parametrize("graphs", ["off", "auto", "require"])
def test_a_pipeline_downloads_only_its_last_output(graphs, random):
    with ortlane.Pipeline([load(FIRST), load(SECOND)], graphs=graphs) as pipeline:
        for _ in range(20):
            x = wide(random)
            assert_close(pipeline.run({"x": x})["z"], both(x))
        stats = pipeline.stats()
    assert stats["bytes_uploaded"] == stats["bytes_downloaded"] == 20 * x.nbytes
    assert stats["graph_replays"] == {"off": 0, "auto": 36, "require": 40}[graphs]


@pytest.mark.parametrize("host_first", [False, True])
def test_a_pipeline_may_have_a_model_on_the_cpu(host_first, random):
    models = [on_cpu(FIRST), load(SECOND)] if host_first else [load(FIRST), on_cpu(SECOND)]
    with ortlane.Pipeline(models) as pipeline:
        assert pipeline.device == pipeline.report().device == DEVICE
        for _ in range(4):
            x = wide(random)
            assert_close(pipeline.run({"x": x}, keep_on_device=True)["z"].numpy(), both(x))


@pytest.mark.parametrize("graphs", ["off", "require"])
def test_a_result_on_the_device_feeds_a_model_and_outlives_its_own(graphs, random):
    inputs = [wide(random) for _ in range(5)]
    with load(FIRST, graphs=graphs) as model:
        kept = [model.run({"x": x}, keep_on_device=True)["y"] for x in inputs]
        assert model.stats()["bytes_downloaded"] == 0
    del model
    gc.collect()
    with load(SECOND, graphs=graphs) as model:
        for x, y in zip(inputs, kept, strict=True):
            assert y.device == DEVICE
            assert_close(y.numpy(), first(x))
            assert_close(model.run({"y": y})["z"], both(x))
            assert_close(model.submit({"y": y}).result()["z"], both(x))
        assert model.stats()["bytes_uploaded"] == 0
    with pytest.raises(BufferError, match="numpy"):
        y.__dlpack__()
    with fails("invalid_argument", f"is on {DEVICE}"):
        on_cpu(SECOND).run({"y": y})


@pytest.mark.parametrize("graphs", ["off", "require"])
def test_results_go_into_buffers_on_either_side(graphs, random):
    with load(FIRST, graphs=graphs) as model:
        on_device = model.run({"x": wide(random)}, keep_on_device=True)["y"]
        x, on_host = wide(random), np.zeros((2, 64), np.float32)
        model.run({"x": x}, into={"y": on_host})
        model.run({"x": on_host}, into={"y": on_device})
        model.run({"x": on_device}, into={"y": on_device})
        assert_close(on_device.numpy(), first(first(first(x))))
        with fails("invalid_argument", "its buffer is"):
            model.run({"x": wide(random, 3)}, into={"y": on_device})


@pytest.mark.parametrize("max_batch", [0, 4])
def test_state_is_carried_and_without_batches_stays_on_the_device(max_batch, random):
    with load(SUMS, state={"sum": "next"}, max_batch=max_batch) as model:
        totals = [wide(random, 1) for _ in range(2)]
        sequences = [model.sequence({"sum": total}) for total in totals]
        for _ in range(6):
            for total, sequence in zip(totals, sequences, strict=True):
                x = wide(random, 1)
                total += x
                assert_close(sequence.run({"x": x})["y"], np.tanh(total))
        stats = model.stats()
        assert stats["graph_replays"] > 0
        if max_batch == 0:
            assert stats["bytes_uploaded"] == (12 + 2) * x.nbytes
            assert stats["bytes_downloaded"] == 12 * x.nbytes
        assert_close(sequences[1].state()["sum"], totals[1])


@pytest.mark.parametrize("max_batch", [0, 4])
def test_threads_share_two_models_and_each_gets_its_own_answers(max_batch):
    one, two = load(FIRST, max_batch=max_batch), load(SECOND, max_batch=max_batch)
    start = threading.Barrier(4)

    def call(seed):
        random = np.random.default_rng(seed)
        start.wait()
        for _ in range(10):
            x = wide(random, 1)
            y = one.run({"x": x}, keep_on_device=True)["y"]
            assert_close(two.run({"y": y})["z"], both(x))

    with one, two, ThreadPoolExecutor(4) as pool:
        list(pool.map(call, range(4)))


def test_the_providers_own_graph_option_repeats_no_answer(random):
    options = {
        "dml": {"session_config": {"ep.dml.enable_graph_capture": "1"}},
        "webgpu": {"provider_options": {"enableGraphCapture": "1"}},
    }[NAME]
    with load(FIRST, graphs="off", **options) as model:
        for _ in range(4):
            x = wide(random)
            assert_close(model.run({"x": x})["y"], first(x))
        assert "replaced by the option graphs" in " ".join(model.report().notices)


def test_an_input_that_the_host_reads_is_never_frozen(random):
    sliced = build("""(float[4, 4] x, int64[1] start, int64[1] end) => (float[m, 4] y)
        { part = Slice(x, start, end)  y = Neg(part) }""")
    with load(sliced) as model:
        for start in [0, 1, 2] * 2:
            inputs = {
                "x": rows(random, 4),
                "start": np.array([start]),
                "end": np.array([start + 2]),
            }
            assert_close(model.run(inputs)["y"], -inputs["x"][start : start + 2])
        assert model.stats()["graph_replays"] == 0
        assert reasons(model)
    with fails("unsupported", "no graph"):
        load(sliced, graphs="require").run(inputs)


def test_a_node_on_the_cpu_keeps_the_model_eager(random):
    mixed = build("""(float[n, 4] x) => (float[n, 4] y)
        { t = Tanh(x)  s = ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>(t)  y = Neg(s) }""")
    with load(mixed) as model:
        for _ in range(5):
            x = rows(random)
            assert_close(model.run({"x": x})["y"], oracle(mixed, {"x": x})["y"])
        assert (model.stats()["graph_replays"], model.stats()["captures_failed"]) == (0, 1)


def test_odd_sizes_empty_tensors_and_an_input_handed_back(random):
    halves = build("(float16[n] x) => (float16[n] y, float16[n] x) { y = Neg(x) }")
    with load(halves) as model:
        for count in [3, 0] * 4:
            x = random.standard_normal(count).astype(np.float16)
            y = model.run({"x": x}, outputs=["y"], keep_on_device=True)["y"]
            again = model.run({"x": y}, keep_on_device=True)
            assert_close(again["y"].numpy(), x)
            assert_close(again["x"].numpy(), -x)


def test_warming_up_on_zeros_and_verifying(random):
    with load(build(AFFINE), graphs="warmed", verify=1) as model:
        model.warm_up({"x": np.zeros((3, 4), np.float32)})
        for count in (3, 3, 2, 2, 2, 2):
            x = rows(random, count)
            assert_close(model.run({"x": x})["z"], oracle(build(AFFINE), {"x": x})["z"])
        stats = model.stats()
    assert (stats["graph_replays"], stats["verified_requests"], stats["differing_requests"]) == (
        2,
        6,
        0,
    )


def test_a_graph_needs_room_for_its_copy_of_the_weights(random):
    with load(FIRST, memory_limit=40_000) as model:
        for count in [1, 2] * 4:
            x = wide(random, count)
            assert_close(model.run({"x": x})["y"], first(x))
        assert model.stats()["plans"] == 1
        assert "another copy of the weights" in reasons(model)


@pytest.mark.skipif(NAME != "dml", reason="is about DirectML")
def test_directml_is_the_default_where_there_is_no_cuda(random):
    with ortlane.Model(FIRST) as model:
        assert (model.device, model.report().provider) == ("dml:0", "dml")
        assert "DirectML" in model.report().device_reason
    scaler = "ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>"
    with ortlane.Model(build(f"(float[n, 4] x) => (float[n, 4] y) {{ y = {scaler}(x) }}")) as model:
        for _ in range(4):
            x = rows(random)
            assert_close(model.run({"x": x})["y"], 2 * (x - 1))
    assert ortlane.Model(FIRST, device="dml").device == "dml:0"
    with fails("unavailable", "no GPU dml:9"):
        ortlane.Model(FIRST, device="dml:9")
