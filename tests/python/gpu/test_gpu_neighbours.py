"""ortlane shares a GPU and a process with other code, and shares no memory between its runs."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import ortlane
import pytest
from python_support import fails, run_script
from rewrite_support import with_constants

CONVOLUTION = """(float[1, 8, h, w] x) => (float[] y) {
    c = Conv<pads=[1,1,1,1]>(x, filters)  m = ReduceMean<axes=[2, 3], keepdims=0>(c)
    y = MatMul(m, weights)
}"""
WEIGHTS = {"filters": (8, 8, 3, 3), "weights": (8, 32)}
MIB = 1 << 20


def plain(model):
    options = {"cudnn_conv_algo_search": "HEURISTIC"}
    return onnxruntime.InferenceSession(model, providers=[("CUDAExecutionProvider", options)])


def test_captures_do_not_fail_a_thread_that_waits_for_the_device(torch, random):
    source = with_constants(CONVOLUTION, WEIGHTS)
    done, ones = threading.Event(), torch.ones(64, 64, device="cuda")

    def synchronize():
        waits = 0
        while not done.is_set():
            assert (ones @ ones).sum().item() == 64**3
            torch.cuda.synchronize()
            waits += 1
        return waits

    with ThreadPoolExecutor(1) as neighbour, ortlane.Model(source, device="cuda") as model:
        waits, reference = neighbour.submit(synchronize), plain(source)
        try:
            for width in [8, 9, 10, 11] * 5:
                feed = {"x": random.standard_normal((1, 8, 8, width), "f")}
                wanted = reference.run(None, feed)[0]
                np.testing.assert_allclose(model.run(feed)["y"], wanted, atol=5e-3)
        finally:
            done.set()
        assert waits.result() > 0
        assert (model.stats()["plans"], model.stats()["captures_failed"]) == (4, 0)


@pytest.mark.parametrize("first", ["ours", "plain"])
@pytest.mark.usefixtures("torch")
def test_plain_sessions_and_ours_share_the_cuda_provider(first):
    script = f"""
        import numpy as np, onnxruntime, ortlane
        from rewrite_support import with_constants
        onnxruntime.preload_dlls()
        text = "(int8[2, 3] x) => (int8[] y) {{ y = Transpose(x) }}"
        model, x = with_constants(text, {{}}), np.arange(6, dtype="i1").reshape(2, 3)
        ours = lambda: ortlane.Model(model, device="cuda").run({{"x": x}})["y"]
        cuda = ["CUDAExecutionProvider"]
        plain = lambda: onnxruntime.InferenceSession(model, None, cuda).run(None, {{"x": x}})[0]
        print(all((run() == x.T).all() for run in ({first}, ours, plain)))
        print("libonnxruntime.so" in open("/proc/self/maps").read())
    """
    assert run_script(script).split() == ["True", "False"]


@pytest.mark.parametrize("graphs", ["auto", "off"])
@pytest.mark.usefixtures("torch")
def test_fourier_transforms_on_several_threads_have_their_own_work_areas(graphs, random):
    transform = "<signal_ndim=1, onesided=1, normalized=0>"
    text = f"""(float[2, 20014] x) => (float[] y) {{
        a = com.microsoft.Rfft{transform}(x)  b = com.microsoft.Irfft{transform}(a)
        c = com.microsoft.Rfft{transform}(b)  y = com.microsoft.Irfft{transform}(c)
    }}"""
    with ortlane.Model(with_constants(text, {}), device="cuda", lanes=4, graphs=graphs) as model:
        signals = random.standard_normal((4, 2, 20014), "f")
        model.warm_up({"x": signals[0]})

        def there_and_back(x):
            for _ in range(200):
                np.testing.assert_allclose(model.run({"x": x})["y"], x, atol=1e-3)

        with ThreadPoolExecutor(4) as callers:
            list(callers.map(there_and_back, signals))


def test_paged_attention_fills_the_callers_cache(torch):
    text = """(float16[1, 256] q, float16[2, 256, 4, 64] keys, float16[2, 256, 4, 64] values,
        int32[2] starts, int32[1] past, int32[1, 2] table) => (float16[] y) {
        y = com.microsoft.PagedAttention<num_heads=4, kv_num_heads=4>
            (q, q, q, keys, values, starts, past, table)
    }"""
    keys, values = torch.zeros(2, 2, 256, 4, 64, dtype=torch.float16, device="cuda")
    tokens = torch.randn(8, 1, 256, dtype=torch.float16, device="cuda")
    feed = {"keys": keys, "values": values, "starts": [0, 1], "table": [[0, 1]]}
    with ortlane.Model(with_constants(text, {}), device="cuda") as model:
        for place, token in enumerate(tokens):
            model.run(feed | {"q": token, "past": [place]})
        with fails("unsupported", "Call run"):
            model.submit(feed | {"q": tokens[0], "past": [8]})
    assert torch.equal(keys[0, :8].flatten(), tokens.flatten())


def test_a_cache_on_the_device_is_updated_in_place(torch):
    text = """(float16[1, 1, 128] q, float16[1, 2, n, 64] pk, float16[1, 2, n, 64] pv,
        int32[1] length, int32 total) => (float16[] y, float16[] ok, float16[] ov) {
        y, ok, ov = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=2>
            (q, q, q, pk, pv, length, total)
    }"""
    keys, values = torch.zeros(2, 1, 2, 1 << 17, 64, dtype=torch.float16, device="cuda")
    tokens = torch.randn(8, 1, 1, 128, dtype=torch.float16, device="cuda")
    with ortlane.Model(with_constants(text, {}), device="cuda") as model:
        before = model.stats()["peak_device_bytes"]
        for place, token in enumerate(tokens, 1):
            feed = {"q": token, "pk": keys, "pv": values, "length": [place], "total": place + 1}
            model.run(feed, into={"ok": keys, "ov": values})
        # A copy of either cache would take 32 MiB.
        assert model.stats()["peak_device_bytes"] - before < 32 * MIB
    assert torch.equal(keys[0, :, 1:9].transpose(0, 1).flatten(), tokens.flatten())
