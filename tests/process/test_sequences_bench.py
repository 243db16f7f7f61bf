"""bench/sequences_bench.py, at small sizes on the CPU."""

import subprocess
import sys
from pathlib import Path

import onnx
import onnx.parser
import pytest

SCRIPT = Path(__file__).parents[2] / "bench/sequences_bench.py"
# It has the ports of distilgpt2's export, and logits that depend on each input.
STEP = """<ir_version: 9, opset_import: ["": 18]>
    step (int64[batch, sequence_length] input_ids, int64[batch, total] attention_mask,
          int64[batch, sequence_length] position_ids, float[batch, 1, past_sequence_length, 1] past)
    => (float[batch, 1, 1] logits, float[batch, 1, total, 1] present)
    <int64[2] around = {{1, 3}}, int64[1] tokens = {{2}}> {{
        sum = Add(input_ids, position_ids)  real = Cast<to = 1>(sum)  wave = {wave}(real)
        new = Unsqueeze(wave, around)  present = Concat<axis = 2>(past, new)
        mask = Cast<to = 1>(attention_mask)  weights = Unsqueeze(mask, around)
        seen = Mul(present, weights)  logits = ReduceSum<keepdims = 0>(seen, tokens)
    }}"""


def run(folder, *arguments):
    command = [sys.executable, SCRIPT, folder, "--device", "cpu", "--compile-seconds", "0"]
    return subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=200)


@pytest.mark.parametrize(("wave", "status"), [("Sin", 0), ("RandomNormalLike", 1)])
def test_each_way_of_stepping_is_checked_against_plain(tmp_path, wave, status):
    model = onnx.parser.parse_model(STEP.format(wave=wave))
    names = {"past": "past_key_values.0.key", "present": "present.0.key"}
    for port in (*model.graph.input, *model.graph.output):
        port.name = names.get(port.name, port.name)
    for node in model.graph.node:
        for values in node.input, node.output:
            values[:] = [names.get(name, name) for name in values]
    onnx.save(model, tmp_path / "distilgpt2_step.onnx")
    finished = run(tmp_path, "--parts", "speed", "--sequences", "4", "--max-batch", "0")
    assert finished.returncode == status, finished.stdout + finished.stderr
    assert finished.stdout.count("WRONG") == 3 * status


def test_a_sequence_that_outgrows_the_limit_fails_alone(tmp_path):
    sizes = "--memory-sequences", "20", "--limit-mib", "64"
    finished = run(tmp_path, "--parts", "memory", "limit", *sizes)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "After 20" in finished.stdout and "ran out of memory" in finished.stdout
