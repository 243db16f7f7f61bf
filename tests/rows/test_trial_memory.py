"""The trials at load make up their own inputs, and keep them small."""

import subprocess
import sys

import pytest
from generate import build

LOAD = """
import resource, sys, ortlane
for options in {}, {"max_batch": 8}:
    ortlane.Model(sys.argv[1], device="cpu", threads=1, **options)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10)
"""
GRAPHS = {
    "many_open_axes": "(float[N,a,b,c,d,e,f,g,h] x, float[N,a,b,1,1,1,f,g,h] bias) => (float[] y)"
    " { s = Add(x, bias) y = Softmax(s) }",
    "small_ports_and_a_large_value": "(float[N,a,b,c,1,1] x, float[N,1,1,1,d,e] z) => (float[] y)"
    " { s = Mul(x, z) y = ReduceSum(s, {1,2,3,4,5}) }",
}


@pytest.mark.parametrize("name", GRAPHS)
def test_the_trial_of_batching_takes_little_memory(name, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(build(GRAPHS[name]).SerializeToString())
    printed = subprocess.check_output([sys.executable, "-c", LOAD, path], text=True)
    without, with_trial = map(int, printed.split())
    assert with_trial - without < 128
