"""What belongs to the whole process: forked workers, and the global thread pool."""

import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import ortlane
import pytest
from ortlane.dropin import FallbackWarning

from .models import AFFINE, assert_same, build, rows

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def in_child(action):
    child = multiprocessing.get_context("fork").Process(target=action, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def deploy(path):
    Path(f"{path}.new").write_bytes(build(AFFINE.replace("2, 3, 4", "9, 9, 9")))
    os.replace(f"{path}.new", path)


@pytest.mark.parametrize("change", [deploy, os.remove])
def test_a_worker_serves_the_model_that_its_parent_loaded(change, as_shipped, path, stock):
    plain = ortlane.InferenceSession(path)
    batching = ortlane.InferenceSession(path, ortlane_options={"max_batch": 4})
    change(path)
    feed = {"x": rows(1)}

    def serve():
        assert_same(plain.run(None, feed), stock.run(None, feed))
        with pytest.warns(FallbackWarning, match="Runtime, because a forked process"):
            assert_same(batching.run(None, feed), stock.run(None, feed))
        binding = batching.io_binding()
        binding.bind_cpu_input("x", rows(1))
        binding.bind_output("y")
        batching.run_with_iobinding(binding)
        assert_same(binding.copy_outputs_to_cpu(), stock.run(["y"], feed))
        assert batching.stats()["requests"] == 2
        assert "forked" in str(batching.report())

    in_child(serve)
    assert_same(batching.run(None, feed), stock.run(None, feed))
    assert batching.stats()["batched_rows"] == 2


def test_a_worker_loads_a_model_with_constants_again_but_never_another_one(as_shipped, path):
    session = ortlane.InferenceSession(path, ortlane_options={"constants": {"x": rows(0)}})
    in_child(lambda: assert_same(session.run(["y"], {}), [rows(0) * np.float32([2, 3, 4])]))
    deploy(path)

    def refuse():
        with pytest.raises(ortlane.Error, match="has changed or gone"):
            session.run(["y"], {})

    in_child(refuse)


GLOBAL_POOL = """
import os, sys, warnings, numpy as np, onnxruntime as ort, ortlane
ort.set_global_thread_pool_sizes(3, 1)
options = ort.SessionOptions()
options.use_per_session_threads, options.intra_op_num_threads = False, 3
sessions, threads = [], []
with warnings.catch_warnings(record=True) as warned:
    for more in {}, {"max_batch": 4}, {}, {"max_batch": 4}:
        sessions.append(ortlane.InferenceSession(sys.argv[1], options, ortlane_options=more))
        sessions[-1].run(None, {"x": np.ones((1, 3), "f")})
        threads.append(len(os.listdir("/proc/self/task")))
assert len(set(threads)) == 1, threads
assert "global pool" in str(warned[0].message)
try:
    ortlane.InferenceSession(sys.argv[1], enable_fallback=0, ortlane_options={"max_batch": 4})
except RuntimeError as failure:
    print(failure)
"""


def test_sessions_share_the_global_thread_pool(path):
    printed = subprocess.check_output([sys.executable, "-c", GLOBAL_POOL, path], text=True)
    assert "use_per_session_threads must be false" in printed
