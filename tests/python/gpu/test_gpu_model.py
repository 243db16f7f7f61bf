import asyncio
import gc
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import ortlane
import pytest
from gpu_support import downloaded, whole_rows
from python_support import AFFINE, assert_affine, build, run_script


def test_a_shape_that_comes_back_is_replayed_with_its_new_values(
    random: np.random.Generator,
) -> None:
    model = ortlane.Model(build(AFFINE), device="cuda")
    inputs = [whole_rows(random) for _ in range(20)]
    results = [model.run({"x": x}) for x in inputs]
    for x, result in zip(inputs, results, strict=True):
        assert_affine(result, x)
    assert model.device == "cuda:0"
    assert model.stats()["graph_replays"] > 0, model.report()
    assert [plan.inputs for plan in model.report().plans] == ["x [3,4]"]


def test_every_way_of_calling_agrees(model: ortlane.Model, random: np.random.Generator) -> None:
    inputs = [whole_rows(random) for _ in range(40)]

    async def awaited() -> list[dict[str, object]]:
        return await asyncio.gather(*(model.run_async({"x": x}) for x in inputs))

    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(lambda x: model.run({"x": x}), inputs))
    submitted = [future.result() for future in [model.submit({"x": x}) for x in inputs]]
    for results in (threaded, submitted, asyncio.run(awaited())):
        for x, result in zip(inputs, results, strict=True):
            assert_affine(result, x)


def test_a_slots_view_outlives_its_model(random: np.random.Generator) -> None:
    with (
        ortlane.Model(build(AFFINE), device="cuda") as model,
        model.slot({"x": (20_000, 4)}) as slot,
    ):
        view = slot.inputs["x"]
        for _ in range(5):
            x = view[:10_000] = whole_rows(random, 10_000)
            assert_affine(slot.run(rows=10_000), x)
    del model, slot
    gc.collect()
    view += 1
    np.testing.assert_array_equal(view[:10_000], x + 1)


def test_device_results_go_back_in_without_a_visit_to_the_host(
    model: ortlane.Model, random: np.random.Generator
) -> None:
    x = whole_rows(random)
    first = model.run({"x": x}, keep_on_device=True)
    y, z = first["y"], first["z"]
    assert isinstance(y, ortlane.DeviceTensor)
    assert (y.shape, y.dtype, y.device) == ((3, 4), np.float32, "cuda:0")
    assert_affine(downloaded(first), x)
    before = model.stats()
    second = model.run({"x": y}, into={"z": z}, keep_on_device=True)
    assert second["z"] is z
    for count in ("bytes_uploaded", "bytes_downloaded"):
        assert model.stats()[count] == before[count]
    model.close()
    assert_affine(downloaded(second), y.numpy())
    np.testing.assert_array_equal(np.from_dlpack(y, device="cpu"), y.numpy())


@pytest.mark.usefixtures("torch")
@pytest.mark.parametrize(
    "order", ["torch_works(), ortlane_works()", "ortlane_works(), torch_works()"]
)
def test_pytorch_may_come_first_or_second(order: str) -> None:
    """Both use cuDNN, of which a process can hold only one version."""
    convolution = build("""(float[1, 1, 4, 4] x) => (float[1, 1, 3, 3] y)
                           <float[1, 1, 2, 2] w = {1, 1, 1, 1}> { y = Conv(x, w) }""")
    script = f"""
        def torch_works():
            import torch
            x, w = (torch.ones(1, 1, size, size, device="cuda") for size in (4, 2))
            return round(torch.nn.functional.conv2d(x, w).sum().item())

        def ortlane_works():
            import numpy, ortlane
            model = ortlane.Model({convolution!r}, device="cuda")
            return round(float(model.run({{"x": numpy.ones((1, 1, 4, 4), "f")}})["y"].sum()))

        print({order})
    """
    assert run_script(script, quiet=False) == "36 36"


def test_a_forked_child_reads_earlier_results_and_exits_cleanly() -> None:
    script = f"""
        import os, signal, sys, numpy as np, ortlane
        model = ortlane.Model({build(AFFINE)!r}, device="cuda", graphs="require")
        x = np.arange(1 << 20, dtype="f").reshape(-1, 4)
        wanted = x * np.array([1, 2, 3, 4], "f")
        large = model.run({{"x": x}})["y"]  # In pinned memory.
        on_device = model.run({{"x": x}}, keep_on_device=True)["y"]
        if os.fork() == 0:
            signal.alarm(10)
            for use in (lambda: model.run({{"x": x}}), on_device.numpy):
                try:
                    use()
                except ortlane.Error as error:
                    print(error.code)
            print(np.array_equal(large, wanted))
            del large, on_device, model
            sys.exit()
        print(os.wait()[1], np.array_equal(model.run({{"x": x + 1}})["y"][0], [1, 4, 9, 16]))
    """
    lines = run_script(script, quiet=False).splitlines()
    assert lines == ["unavailable", "unavailable", "True", "0 True"]


def test_the_exit_is_clean_with_work_queued_and_results_held() -> None:
    script = f"""
        import numpy as np, ortlane
        model = ortlane.Model({build(AFFINE)!r}, device="cuda")
        inputs = {{"x": np.ones((50_000, 4), "f")}}
        held = [model.run(inputs, keep_on_device=bool(index % 2)) for index in range(6)]
        for _ in range(200):
            model.submit(inputs, keep_on_device=True).add_done_callback(held.append)
        print("done")
    """
    for _ in range(2):
        assert run_script(script, quiet=False) == "done"


def test_a_trace_shows_copies_while_other_requests_compute(tmp_path):
    products = " ".join(f"h{layer + 1} = MatMul(h{layer}, w)" for layer in range(16))
    deep = f"(float[n, n] h0, float[n, n] w) => (float[n, n] h16) {{ {products} }}"
    trace, size = tmp_path / "trace.json", 2048

    def call(value):
        feed = {"h0": np.full((size, size), value, np.float32), "w": np.eye(size, dtype=np.float32)}
        assert (model.run(feed)["h16"] == value).all()

    with ortlane.Model(build(deep), device="cuda", compile=False, trace=trace) as model:
        model.warm_up({"h0": (size, size), "w": (size, size)})
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(call, range(120)))

    events = json.loads(trace.read_text())["traceEvents"]

    def spans(name):
        return [(each["ts"], each["ts"] + each["dur"]) for each in events if each["name"] == name]

    computing = spans("compute")
    assert len(computing) == 120
    for copy in "upload", "download":
        middles = [(begin + end) / 2 for begin, end in spans(copy)]
        assert any(begin < middle < end for middle in middles for begin, end in computing), copy
