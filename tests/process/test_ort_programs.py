"""Ordinary programs for ONNX Runtime print the same once `Ort::Session` is renamed."""

import numpy as np
import pytest
from programs import BUILD, DEVICE, MODELS, PLAIN_CUDA, needs_gpu, run

NAMES = ["plain_run", "binding", "from_bytes"]


def printed_by(program, device):
    """The numbers of the answers, and the other lines."""
    model = MODELS / "convolutions.onnx"
    lines = run(BUILD / "bin" / program, model, device, **PLAIN_CUDA).splitlines()
    answers = [line.split()[1:] for line in lines if line.startswith("answer")]
    return np.array(answers, float), [line for line in lines if not line.startswith("answer")]


def assert_alike(name, our_device):
    theirs, ours = (
        printed_by(f"{name}_on_ort", DEVICE),
        printed_by(f"{name}_on_ortlane", our_device),
    )
    assert len(np.unique(theirs[0], axis=0)) == 8
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-4, atol=1e-4)
    assert ours[1] == theirs[1]


@pytest.mark.parametrize("name", NAMES)
def test_a_program_prints_the_same_both_ways(name):
    assert b"libortlane" in (BUILD / f"bin/{name}_on_ortlane").read_bytes()
    assert_alike(name, DEVICE)


@needs_gpu
@pytest.mark.parametrize("name", NAMES)
def test_with_orts_graph_option_each_image_gets_its_own_answer(name):
    assert_alike(name, "cuda-graph")
