"""ONNX Runtime's own session serves where ortlane has nothing to add, with no warning."""

import numpy as np
import onnxruntime
import ortlane
import pytest
from onnxruntime import OrtValue
from onnxruntime.capi import _pybind_state as native
from ortlane.dropin import FallbackWarning
from ortlane.dropin.outline import read_outline

from .models import AFFINE, assert_passed_through, assert_same, assert_serves, build, rows

HEADS, WIDTH, LONGEST = 4, 64, 128
NOISE = "noise (float[n, 3] x) => (float[n, 3] y) { y = RandomNormalLike(x) }"


def test_a_session_on_the_cpu_reports_and_counts(as_shipped, path, stock):
    session = ortlane.InferenceSession(path, ortlane_options={"graphs": "warmed", "compile": False})
    assert_passed_through(session, "no faster on the CPU")
    assert session.report().device == "cpu"
    assert isinstance(session.get_inputs()[0], onnxruntime.NodeArg)
    assert_same(session.run(None, {"x": rows(0)}), stock.run(None, {"x": rows(0)}))
    binding = onnxruntime.IOBinding(session)
    binding.bind_cpu_input("x", rows(1))
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_same(binding.copy_outputs_to_cpu(), stock.run(["y"], {"x": rows(1)}))
    with pytest.raises(onnxruntime.capi._pybind_state.InvalidArgument):
        session.run(None, {"x": rows(0).T})
    stats = session.stats()
    assert [stats[name] for name in ("requests", "failed_requests", "graph_replays")] == [3, 1, 0]


def test_an_option_of_ortlanes_puts_a_session_on_the_cpu_on_ortlane(as_shipped, path, stock):
    session = ortlane.InferenceSession(path, ortlane_options={"max_batch": 4})
    assert session.report().batching.max_batch == 4
    assert_serves(session, stock)


def test_set_seed_gives_orts_own_numbers(providers):
    def draw(session_class, seed):
        onnxruntime.set_seed(seed)
        session = session_class(build(NOISE), providers=providers)
        return [session.run(None, {"x": rows(0)})[0] for _ in range(4)]

    assert_same(draw(ortlane.InferenceSession, 5), draw(onnxruntime.InferenceSession, 5))
    assert_passed_through(ortlane.InferenceSession(build(NOISE)), "RandomNormalLike")


def test_set_seed_decides_the_numbers_on_ortlane_too(providers):
    def draw(seed):
        onnxruntime.set_seed(seed)
        session = ortlane.InferenceSession(
            build(NOISE), providers=providers, ortlane_options={"lanes": 1}
        )
        assert session.report().lanes == 1
        return session.run(None, {"x": rows(0)})[0].tobytes()

    assert draw(5) == draw(5) != draw(6)


def attention(operator, kind):
    cache = f"{kind}[1, {HEADS}, longest, {WIDTH}]"
    ports = f"{kind}[1, 1, {HEADS * WIDTH}] q, {cache} pk, {cache} pv, int32[1] length, int32 total"
    inputs, more = "length, total", ""
    if operator == "SparseAttention":
        ports += ", int32[1, 3] starts, int32[1, 3] columns"
        inputs, more = "starts, columns, total, length", ", sparse_block_size = 64"
    return build(f"""step ({ports}) => ({kind}[1, 1, {HEADS * WIDTH}] y, {cache} k, {cache} v) {{
        y, k, v = com.microsoft.{operator}<num_heads = {HEADS}, kv_num_heads = {HEADS}{more}>
            (q, q, q, pk, pv, {inputs})
    }}""")


@pytest.mark.parametrize("operator", ["GroupQueryAttention", "SparseAttention"])
def test_past_and_present_may_be_one_buffer(operator, providers, device):
    sparse = operator == "SparseAttention"
    if sparse and device == "cuda":
        pytest.skip("ONNX Runtime has its CUDA kernels only for some GPUs and sizes.")
    kind, dtype = ("float16", np.float16) if device == "cuda" else ("float", np.float32)
    steps = np.random.default_rng(0).standard_normal((8, 1, 1, HEADS * WIDTH)).astype(dtype)

    def decode(session):
        binding, answers = session.io_binding(), []
        binding.bind_output("y")
        zeros = np.zeros((2, 1, HEADS, LONGEST, WIDTH), dtype)
        caches = [OrtValue.ortvalue_from_numpy(each, device) for each in zeros]
        for name, cache in zip("kv", caches, strict=True):
            binding.bind_ortvalue_input(f"p{name}", cache)
            binding.bind_ortvalue_output(name, cache)
        for total, q in enumerate(steps, start=2):
            feed = {"q": q, "length": np.int32([total - (not sparse)])}
            feed["total"] = np.array(total, np.int32)
            if sparse:
                feed |= {"starts": np.int32([[0, 1, 3]]), "columns": np.int32([[0, 0, 1]])}
            for name, array in feed.items():
                binding.bind_cpu_input(name, array)
            session.run_with_iobinding(binding)
            answers.append(binding.copy_outputs_to_cpu()[0])
        return answers + [cache.numpy().copy() for cache in caches]

    ours, theirs = (
        side(attention(operator, kind), providers=providers)
        for side in (ortlane.InferenceSession, onnxruntime.InferenceSession)
    )
    assert_passed_through(ours, operator)
    assert_same(decode(ours), decode(theirs))


@pytest.mark.parametrize(
    ("graph", "node"),
    [
        ("(q, kc, vc) => (y) { y = com.microsoft.PagedAttention(q, q, q, kc, vc) }", "Paged"),
        ("(past, new) => (present) { present = TensorScatter(past, new) }", "TensorScatter"),
        (
            "(bool b, p) => (y) { y = If(b) <then_branch = t () => (j) {"
            " j = TensorScatter(p, p) }, else_branch = e () => (k) { k = Neg(p) }> }",
            "TensorScatter",
        ),
        (
            "(x, k, v, n) => (y) { y = com.microsoft.MultiHeadAttention(x, x, x, , , , k, v, n) }",
            "MultiHeadAttention",
        ),
        ("(x, k, v) => (y) { y = com.microsoft.MultiHeadAttention(x, x, x, , , , k, v) }", ""),
        ("(x, n) => (y) { y = com.microsoft.GroupQueryAttention(x, x, x, , , n, n) }", ""),
        ("(float[n, 3] p, float[1, 3] x) => (y) { y = Concat<axis = -2>(p, x) }", ""),
    ],
)
def test_a_cache_that_may_be_updated_in_place_is_told_from_one_that_grows(graph, node):
    found = read_outline(build(f"model {graph}"), "").cache_node
    assert node in found and bool(found) == bool(node)


def test_a_dropout_for_inference_stays_on_ortlane(stock):
    graph = AFFINE.replace("y = Mul(x, w)", "kept = Dropout(x)  y = Mul(kept, w)")
    assert_serves(ortlane.InferenceSession(build(graph)), stock)


def test_a_gpu_that_does_not_load_is_skipped_before_ort_serves(monkeypatch):
    cuda = "CUDAExecutionProvider"
    monkeypatch.setattr(native, "get_available_providers", lambda: [cuda, "CPUExecutionProvider"])
    with pytest.warns(FallbackWarning, match=f"skips {cuda}"):
        session = ortlane.InferenceSession(build(NOISE), providers=[(cuda, {"device_id": 99})])
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert_passed_through(session, "RandomNormalLike")
