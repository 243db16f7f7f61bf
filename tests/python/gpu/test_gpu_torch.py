from typing import Any

import ml_dtypes
import numpy as np
import ortlane
import pytest
from gpu_support import SLOW_CYCLES, downloaded, late_copy, whole_rows
from python_support import assert_affine, assert_same, build, fails

# Later rounds matter most: the first loads kernels and allocates, which may wait for the device.
ROUNDS = 3


def test_tensors_pass_both_ways_without_a_visit_to_the_host(
    torch: Any, model: ortlane.Model, random: np.random.Generator
) -> None:
    for _ in range(ROUNDS):
        x, buffer = whole_rows(random), torch.empty(3, 4, device="cuda")
        inputs = {"x": torch.from_numpy(x).cuda()}
        results = model.run(inputs, into={"z": buffer}, keep_on_device=True)
        y = torch.from_dlpack(results["y"])
        assert results["z"] is buffer
        assert y.data_ptr() == torch.from_dlpack(results["y"].__dlpack__()).data_ptr()
        del results
        assert_affine({"y": y.cpu().numpy(), "z": buffer.cpu().numpy()}, x)
    assert (model.stats()["bytes_uploaded"], model.stats()["bytes_downloaded"]) == (0, 0)


@pytest.mark.parametrize("given", ["none", "the producer's", "another"])
@pytest.mark.parametrize("method", ["run", "submit"])
def test_a_slow_producer_is_waited_for(
    torch: Any, model: ortlane.Model, random: np.random.Generator, method: str, given: str
) -> None:
    producer = torch.cuda.Stream()
    stream = {"none": None, "the producer's": producer, "another": torch.cuda.Stream()}[given]
    for _ in range(ROUNDS):
        x = whole_rows(random)
        with torch.cuda.stream(producer):
            late = late_copy(torch, x)
            outcome = getattr(model, method)({"x": late}, keep_on_device=True, stream=stream)
            if given != "another":
                late.zero_()  # It has been read, at least in this stream's order.
        assert_affine(downloaded(outcome if method == "run" else outcome.result()), x)


def test_a_consumer_on_another_stream_waits_for_the_result(
    torch: Any, model: ortlane.Model, random: np.random.Generator
) -> None:
    producer, consumer = torch.cuda.Stream(), torch.cuda.Stream()
    for _ in range(ROUNDS):
        x = whole_rows(random)
        with torch.cuda.stream(producer):
            inputs = {"x": late_copy(torch, x)}
            results = model.run(inputs, keep_on_device=True, stream=producer.cuda_stream)
        with torch.cuda.stream(consumer):
            seen = {name: torch.from_dlpack(each).cpu().numpy() for name, each in results.items()}
        assert_affine(seen, x)


def test_a_released_result_is_not_reused_under_a_slow_consumer(
    torch: Any, model: ortlane.Model, random: np.random.Generator
) -> None:
    consumer = torch.cuda.Stream()
    for _ in range(ROUNDS):
        x = whole_rows(random)
        results = model.run({"x": x}, keep_on_device=True)
        with torch.cuda.stream(consumer):
            torch.cuda._sleep(SLOW_CYCLES)
            copies = {name: torch.from_dlpack(each).clone() for name, each in results.items()}
        del results
        for _ in range(3):
            model.run({"x": whole_rows(random)}, keep_on_device=True)
        consumer.synchronize()
        assert_affine({name: copy.cpu().numpy() for name, copy in copies.items()}, x)


def test_a_dropped_input_is_not_reused_before_it_is_read(
    torch: Any, model: ortlane.Model, random: np.random.Generator
) -> None:
    slow = torch.cuda.Stream()
    for _ in range(ROUNDS):
        x = whole_rows(random)
        given = torch.from_numpy(x).cuda()
        with torch.cuda.stream(slow):
            torch.cuda._sleep(SLOW_CYCLES)
        results = model.run({"x": given}, keep_on_device=True, stream=slow)
        del given
        # PyTorch would hand the freed block to one of these.
        others = [torch.zeros(3, 4, device="cuda") for _ in range(8)]
        assert_affine(downloaded(results), x)
        del others


def test_a_borrowed_input_is_given_back(torch: Any, model: ortlane.Model) -> None:
    before = torch.cuda.memory_allocated()
    stream = torch.cuda.current_stream()
    model.run({"x": torch.ones(3, 4, device="cuda")}, keep_on_device=True, stream=stream)
    torch.cuda.synchronize()
    model.trim()
    assert torch.cuda.memory_allocated() <= before


def test_host_tensors_pass_too(
    torch: Any, model: ortlane.Model, random: np.random.Generator
) -> None:
    for prepare in (lambda t: t, lambda t: t.pin_memory(), lambda t: t.T.contiguous().T):
        x = whole_rows(random)
        assert_affine(model.run({"x": prepare(torch.from_numpy(x))}), x)


def test_tensors_that_would_be_misread_are_refused(torch: Any, model: ortlane.Model) -> None:
    with fails("invalid_argument", "not contiguous"):
        model.run({"x": torch.ones(4, 3, device="cuda").T})
    with fails("invalid_argument", "detach"):
        model.run({"x": torch.ones(3, 4, device="cuda", requires_grad=True)})


def test_bool_and_bfloat16_keep_their_type(torch: Any) -> None:
    content = build("""(bool[3] mask, bfloat16[3] x) => (bool[3] other, bfloat16[3] y)
                       { other = Not(mask)  y = Identity(x) }""")
    mask = torch.tensor([True, False, True], device="cuda")
    x = torch.tensor([1.5, -2, 300], dtype=torch.bfloat16, device="cuda")
    results = ortlane.Model(content, device="cuda").run({"mask": mask, "x": x}, keep_on_device=True)
    assert torch.equal(torch.from_dlpack(results["other"]), ~mask)
    assert torch.equal(torch.from_dlpack(results["y"]), x)
    assert_same(results["y"].numpy(), np.array([1.5, -2, 300], ml_dtypes.bfloat16))
