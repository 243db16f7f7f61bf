"""`onnxruntime.IOBinding` works on our sessions, and ortlane serves its runs."""

import gc

import ml_dtypes
import numpy as np
import onnxruntime
import ortlane
import pytest
from onnx import TensorProto
from onnxruntime import IOBinding, OrtValue
from ortlane.dropin import FallbackWarning, ort_values

from .models import assert_same, build, identity, rows

CALLS = 6


@pytest.mark.parametrize("make", [IOBinding, lambda session: session.io_binding()])
def test_arrays_go_in_and_copies_come_out(make, session, stock, device):
    binding, results = make(session), []
    binding.bind_output("negated", device)
    binding.bind_output("y")
    for seed in range(CALLS):
        binding.bind_cpu_input("x", rows(seed))
        session.run_with_iobinding(binding)
        results.append(binding.copy_outputs_to_cpu())
    assert_same(results, [stock.run(["negated", "y"], {"x": rows(s)}) for s in range(CALLS)])
    assert [value.device_name() for value in binding.get_outputs()] == [device, "cpu"]
    assert session.stats()["requests"] == CALLS


@pytest.mark.parametrize("element_type", [np.float32, TensorProto.FLOAT])
def test_addresses_are_read_and_written_in_place(element_type, session, stock, device):
    """As optimum binds PyTorch's tensors."""
    x, y = (OrtValue.ortvalue_from_numpy(rows(seed), device) for seed in (100, 101))
    binding = IOBinding(session)
    binding.bind_input("x", device, 0, element_type, (2, 3), x.data_ptr())
    binding.bind_output("y", device, 0, element_type, (2, 3), y.data_ptr())
    for seed in range(CALLS):
        x.update_inplace(rows(seed))
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        wanted = stock.run(["y"], {"x": rows(seed)})
        assert_same([y.numpy()], wanted)
        assert_same(binding.copy_outputs_to_cpu(), wanted)
        assert binding.get_outputs()[0].data_ptr() == y.data_ptr()
    assert session.stats()["requests"] == CALLS


def test_bound_ort_values_see_each_update(session, stock, device):
    x, y = (OrtValue.ortvalue_from_numpy(rows(seed), device) for seed in (100, 101))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    for seed in range(CALLS):
        x.update_inplace(rows(seed))
        session.run_with_iobinding(binding)
        assert_same([y.numpy()], stock.run(["y"], {"x": rows(seed)}))
    assert session.stats()["requests"] == CALLS
    assert (session.stats()["graph_replays"] > 0) == (device == "cuda")


def test_an_output_that_was_handed_out_follows_later_runs_as_orts_does(session, stock, device):
    def second_answer(side, where):
        binding = side.io_binding()
        binding.bind_output("y", where)
        binding.bind_cpu_input("x", rows(0))
        side.run_with_iobinding(binding)
        (held,) = binding.get_outputs()
        binding.bind_cpu_input("x", rows(1))
        side.run_with_iobinding(binding)
        return held.numpy().copy()

    assert_same(second_answer(session, device), second_answer(stock, "cpu"))
    assert session.stats()["requests"] == 2


def test_a_growing_cache_feeds_back_from_empty_and_outlives_its_session(providers, device):
    model = build("""step (float[n, 3] past, float[1, 3] x) => (float[m, 3] present) {
        present = Concat<axis = 0>(past, x) }""")
    session = ortlane.InferenceSession(model, providers=providers)
    binding = session.io_binding()
    binding.bind_input("past", device, 0, np.float32, (0, 3), 0)
    for seed in range(CALLS):
        binding.bind_cpu_input("x", rows(seed, 1))
        binding.clear_binding_outputs()
        binding.bind_output("present", device)
        session.run_with_iobinding(binding)
        (cache,) = binding.get_outputs()
        binding.bind_ortvalue_input("past", cache)
    assert session.stats()["requests"] == CALLS and session.report().lanes > 0
    del session, binding
    gc.collect()
    assert_same(cache.numpy(), np.concatenate([rows(seed, 1) for seed in range(CALLS)]))


@pytest.mark.parametrize(("kind", "dtype"), [("bfloat16", ml_dtypes.bfloat16), ("bool", np.bool_)])
def test_types_that_dlpack_is_awkward_about_are_bound(kind, dtype, providers, device):
    session = ortlane.InferenceSession(identity(f"{kind}[2, 3]"), providers=providers)
    x = rows(0).round().astype(dtype)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, getattr(TensorProto, kind.upper()), x.shape, x.ctypes.data)
    for _ in range(2):
        binding.bind_output("y", device)
        session.run_with_iobinding(binding)
        assert binding.copy_outputs_to_cpu()[0].tobytes() == x.tobytes()
        (y,) = binding.get_outputs()
        assert y.data_type() == f"tensor({kind})"
        binding.bind_ortvalue_input("x", y)


def test_an_address_on_a_gpu_reaches_the_model_as_one(path):
    memory = ort_values.at_address(4096, (2, 3), ort_values.ELEMENTS["tensor(float)"], 1)
    with pytest.raises(ortlane.Error, match="is on cuda:1, but the model is on cpu"):
        ortlane.Model(path, device="cpu").run({"x": memory})


def test_outputs_have_no_value_before_a_run(session, stock):
    for side in stock, session:
        binding = side.io_binding()
        binding.bind_output("y")
        assert [value.has_value() for value in binding.get_outputs()] == [False]


def test_an_unaligned_output_is_served_by_a_plain_session(path, stock):
    session, memory = ortlane.InferenceSession(path), np.zeros(25, np.uint8)
    binding = session.io_binding()
    binding.bind_cpu_input("x", rows(0))
    binding.bind_output("y", "cpu", 0, np.float32, (2, 3), memory.ctypes.data + 1)
    with pytest.warns(FallbackWarning, match="not aligned"):
        session.run_with_iobinding(binding)
    assert memory[1:].tobytes() == stock.run(["y"], {"x": rows(0)})[0].tobytes()


def test_a_string_output_is_served_by_a_plain_session_with_a_warning():
    model = build("spell (float[2, 3] x) => (string[2, 3] y) { y = Cast<to = 8>(x) }")
    session = ortlane.InferenceSession(model)
    binding = session.io_binding()
    binding.bind_cpu_input("x", rows(0))
    binding.bind_output("y")
    with pytest.warns(FallbackWarning, match=r"tensor\(string\)"):
        session.run_with_iobinding(binding)
    wanted = onnxruntime.InferenceSession(model).run(None, {"x": rows(0)})
    assert_same([value.numpy() for value in binding.get_outputs()], wanted)


@pytest.mark.parametrize("mistake", ["input", "output", "no_input", "no_output", "type", "shape"])
def test_mistakes_raise_runtime_errors_as_orts_do(mistake, session, stock):
    small = np.empty((1, 3), np.float32)
    for side in stock, session:
        binding = side.io_binding()
        with pytest.raises(RuntimeError):
            x = rows(0).astype(np.float64 if mistake == "type" else np.float32)
            binding.bind_cpu_input("absent" if mistake == "input" else "x", x)
            binding.bind_output("absent" if mistake == "output" else "y")
            if mistake == "shape":
                binding.bind_output("y", "cpu", 0, np.float32, small.shape, small.ctypes.data)
            if mistake == "no_input":
                binding.clear_binding_inputs()
            if mistake == "no_output":
                binding.clear_binding_outputs()
            side.run_with_iobinding(binding)


def test_a_binding_serves_only_its_own_session(session, stock, path):
    for other in stock, ortlane.InferenceSession(path):
        with pytest.raises(ValueError, match="session that created it"):
            session.run_with_iobinding(other.io_binding())
