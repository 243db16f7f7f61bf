"""ortlane serves decoders whose caller keeps the cache, in arrays or in bound memory."""

import time

import numpy as np
import onnxruntime
import ortlane
import pytest
from onnxruntime import OrtValue

from .models import build

STEPS = 14
# As optimum merges a first step with the later ones, which give a placeholder for `present_cross`.
MERGED = build("""
    step (float[1, 1, 4] x, float[1, 6, 4] encoded, float[1, P, 4] past_own,
          float[1, K, 4] past_cross, bool[1] use_cache_branch)
    => (float[1, 1, 4] y, float[1, All, 4] present_own, float[B, K, 4] present_cross)
    <int64[1] tokens = {1}, float[0, 1, 4] placeholder = {}> {
        y, present_own, present_cross = If(use_cache_branch) <
            then_branch = later () => (y1, own1, cross1) {
                own1 = Concat<axis = 1>(past_own, x)  cross1 = Identity(placeholder)
                all1 = Concat<axis = 1>(own1, past_cross)  y1 = ReduceSum(all1, tokens) },
            else_branch = first () => (y0, own0, cross0) {
                own0 = Identity(x)  cross0 = Neg(encoded)
                all0 = Concat<axis = 1>(own0, cross0)  y0 = ReduceSum(all0, tokens) }>
    }""")
OUTPUTS = ["y", "present_own", "present_cross"]


def steps_of(seed):
    """Each step's inputs and plain ONNX Runtime's outputs. Whole numbers keep the sums exact."""
    plain, random = onnxruntime.InferenceSession(MERGED), np.random.default_rng(seed)
    encoded = random.integers(-99, 99, (1, 6, 4)).astype(np.float32)
    own = cross = np.empty((1, 0, 4), np.float32)
    for step in range(STEPS):
        feed = {
            "x": random.integers(-99, 99, (1, 1, 4)).astype(np.float32),
            "encoded": encoded,
            "past_own": own,
            "past_cross": cross,
            "use_cache_branch": np.array([step > 0]),
        }
        wanted = plain.run(OUTPUTS, feed)
        yield feed, wanted
        own, cross = wanted[1], cross if step > 0 else wanted[2]


def with_arrays(session, device, feed, wanted):
    return session.run(OUTPUTS, feed)


def bind_inputs(session, device, feed):
    """Empty tensors have a null address, as PyTorch's do."""
    binding = session.io_binding()
    held = {name: OrtValue.ortvalue_from_numpy(x, device) for name, x in feed.items() if x.size}
    for name, x in feed.items():
        address = held[name].data_ptr() if x.size else 0
        binding.bind_input(name, device, 0, x.dtype, x.shape, address)
    return binding, held


def with_addresses(session, device, feed, wanted):
    """As optimum does, which leaves the placeholder unbound."""
    binding, _held = bind_inputs(session, device, feed)
    buffers = [OrtValue.ortvalue_from_numpy(np.full_like(y, -1), device) for y in wanted if y.size]
    for name, buffer in zip(OUTPUTS, buffers, strict=False):
        binding.bind_output(name, device, 0, np.float32, buffer.shape(), buffer.data_ptr())
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    return [buffer.numpy().copy() for buffer in buffers] + wanted[len(buffers) :]


def with_values(session, device, feed, wanted):
    binding, _held = bind_inputs(session, device, feed)
    for name in OUTPUTS:
        binding.bind_output(name, device)
    session.run_with_iobinding(binding)
    values = binding.get_outputs()
    assert [value.shape() for value in values] == [list(y.shape) for y in wanted]
    assert {value.device_name() for value in values} == {device}
    return binding.copy_outputs_to_cpu()


def decode_until_replayed(session, device, run):
    """Checks each step. On a GPU it goes on until a plan for a range of lengths has served."""
    deadline = time.monotonic() + 60
    for seed in range(1_000_000):
        before = session.stats()["graph_replays"]
        has_range = any(p.tier == "compiled" and ".." in p.inputs for p in session.report().plans)
        for feed, wanted in steps_of(seed):
            for got, y in zip(run(session, device, feed, wanted), wanted, strict=True):
                np.testing.assert_array_equal(got, y, strict=True)
        if has_range or device == "cpu":
            break
        assert time.monotonic() < deadline, session.report()
    assert session.report().lanes > 0  # A plain session has none.
    assert device == "cpu" or session.stats()["graph_replays"] >= before + STEPS - 2


@pytest.mark.parametrize("run", [with_arrays, with_addresses, with_values])
def test_a_merged_decoders_steps_run_on_ortlane(run, providers, device):
    decode_until_replayed(ortlane.InferenceSession(MERGED, providers=providers), device, run)


@pytest.mark.parametrize("has_own_stream", [False, True])
def test_steps_follow_pytorchs_work(has_own_stream, device):
    """The default stream needs no call. Another one needs `synchronize_inputs`, as in plain."""
    if device == "cpu":
        pytest.skip("Only a GPU has streams.")
    torch = pytest.importorskip("torch")
    stream = torch.cuda.Stream() if has_own_stream else torch.cuda.default_stream()

    def with_late_tensors(session, device, feed, wanted):
        binding = session.io_binding()
        with torch.cuda.stream(stream):
            values = {name: torch.from_numpy(x).cuda() for name, x in feed.items()}
            inputs = {name: torch.zeros_like(x) for name, x in values.items()}
            outputs = [torch.empty(y.shape, device=device) for y in wanted]
            torch.cuda._sleep(5_000_000)
            for name, x in inputs.items():
                x.copy_(values[name])
                binding.bind_input(name, device, 0, feed[name].dtype, x.shape, x.data_ptr())
            for name, y in zip(OUTPUTS, outputs, strict=True):
                if y.fill_(-1).numel() > 0:
                    binding.bind_output(name, device, 0, np.float32, y.shape, y.data_ptr())
            if has_own_stream:
                binding.synchronize_inputs()
            session.run_with_iobinding(binding)
            return [y.cpu().numpy() for y in outputs]

    session = ortlane.InferenceSession(MERGED, providers=["CUDAExecutionProvider"])
    decode_until_replayed(session, device, with_late_tensors)


@pytest.mark.parametrize(
    ("tokens", "change", "same", "is_right"),
    [([0, 0, 0], 0, 3, True), ([0, 1, 2], 0, 1, True), ([2, 0, 0], 0, 0, False)]
    + [([0, 0, 0], change, 3, False) for change in (1, np.nan)],
    ids=["the_same", "a_near_tie", "another_token", "other_logits", "nan"],
)
def test_the_benchmark_lets_only_a_near_tie_change_a_token(bench, tokens, change, same, is_right):
    from generate_bench import GPU_TOLERANCE, Generation, compare

    logits = np.float32([[10, 9.99, 0]] * 3)
    wanted = Generation(0, 0, np.array([0, 0, 0]), logits)
    count, error = compare(Generation(0, 0, np.array(tokens), logits + change), wanted)
    assert (count, error <= GPU_TOLERANCE) == (same, is_right)
