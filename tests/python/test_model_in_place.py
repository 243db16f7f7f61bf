"""A cache whose past and present are one buffer is updated in place, as in plain ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from python_support import on_cpu
from rewrite_support import with_constants

HEADS, SIZE, SLOTS = 2, 16, 128
PORTS = f"""(float[1, 1, {HEADS * SIZE}] q, float[1, {HEADS}, n, {SIZE}] pk,
    float[1, {HEADS}, n, {SIZE}] pv, int32[1] length, int32 total)
    => (float[] y, float[] ok, float[] ov MORE)"""
HEAD_COUNTS = f"num_heads={HEADS}, kv_num_heads={HEADS}"
GROUPED = f"com.microsoft.GroupQueryAttention<{HEAD_COUNTS}>(q, q, q, pk, pv, length, total)"
# This operator refuses to run unless its outputs are bound to its inputs.
SPARSE = f"""com.microsoft.SparseAttention<{HEAD_COUNTS}, sparse_block_size=64>
    (q, q, q, pk, pv, rows, columns, total, length)"""
BLOCKS = {"rows": np.array([[0, 1, 3]], "i4"), "columns": np.array([[0, 0, 1]], "i4")}


def decoder(attention, more_outputs="", more_nodes=""):
    ports = PORTS.replace("MORE", more_outputs)
    return with_constants(f"{ports} {{ y, ok, ov = {attention} {more_nodes} }}", BLOCKS)


def steps(random, less):
    for total in range(2, 7):
        yield {
            "q": random.standard_normal((1, 1, HEADS * SIZE), "f"),
            "length": np.array([total - less], "i4"),
            "total": np.array(total, "i4"),
        }


def caches():
    return {name: np.zeros((1, HEADS, SLOTS, SIZE), "f") for name in ("pk", "pv")}


@pytest.mark.parametrize("method", ["run", "submit"])
@pytest.mark.parametrize(("attention", "less"), [(GROUPED, 1), (SPARSE, 0)], ids=["GQA", "sparse"])
def test_a_shared_cache_gives_plains_answers(attention, less, method, random):
    model = decoder(attention)
    ours, plain = on_cpu(model), onnxruntime.InferenceSession(model)
    our_caches, plain_caches, binding = caches(), caches(), plain.io_binding()
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(cache) for cache in plain_caches.values()]
    binding.bind_output("y")
    for kind, value in zip("kv", values, strict=True):
        binding.bind_ortvalue_input(f"p{kind}", value)
        binding.bind_ortvalue_output(f"o{kind}", value)
    for step in steps(random, less):
        for name, array in step.items():
            binding.bind_cpu_input(name, array)
        plain.run_with_iobinding(binding)
        into = {"ok": our_caches["pk"], "ov": our_caches["pv"]}
        got = getattr(ours, method)(step | our_caches, into=into)
        got = got.result() if method == "submit" else got
        np.testing.assert_allclose(got["y"], binding.get_outputs()[0].numpy(), 1e-5, 1e-6)
    assert our_caches["pk"].any()
    np.testing.assert_array_equal(our_caches["pk"], plain_caches["pk"])


def test_a_cache_that_a_later_node_reads_keeps_its_old_values_for_that(random):
    model = decoder(GROUPED, ", float[] added", "added = Sub(ok, pk)")
    ours, plain, cache = on_cpu(model), onnxruntime.InferenceSession(model), caches()
    step = next(steps(random, 1))
    (wanted,) = plain.run(["added"], step | caches())
    got = ours.run(step | cache, into={"ok": cache["pk"], "ov": cache["pv"]})
    assert wanted.any()
    np.testing.assert_array_equal(got["added"], wanted)
