"""Python reaches the compiled tier, and its process may end or fork during a compilation."""

import numpy as np
import ortlane
import pytest
from python_support import oracle, run_script
from rewrite_support import assert_close, with_constants

LAYERS = """(float[n, 32] x) => (float[] y) {
    a = MatMul(x, w)  b = Sin(a)  c = Mul(b, x)  d = Cos(c)
    [summer] e = CumSum(d, axis)  f = Sin(e)  g = Mul(f, d)  y = Softmax(g)
}"""
SOURCE = with_constants(LAYERS, {"w": (32, 32), "axis": 1})


def test_the_report_has_the_tier_and_the_nodes_that_are_left(random):
    with ortlane.Model(SOURCE, device="cuda", precision="fp32", lanes=1) as model:
        model.warm_up({"x": (3, 32)})
        [plan] = model.report().plans
        assert (plan.tier, plan.not_compiled_reason) == ("compiled", "")
        assert [node.subject for node in plan.runtime_nodes] == ['the CumSum node "summer"']
        feed = {"x": random.standard_normal((3, 32), np.float32)}
        assert_close(model.run(feed), oracle(SOURCE, feed), 1e-4)


def test_a_drop_in_session_takes_the_option():
    session = ortlane.InferenceSession(
        SOURCE, providers=["CUDAExecutionProvider"], ortlane_options={"compile": False}
    )
    for _ in range(5):
        session.run(None, {"x": np.ones((3, 32), np.float32)})
    [plan] = session.report().plans
    assert (plan.tier, plan.not_compiled_reason) == ("captured", "compile is off")


@pytest.mark.parametrize("ending", ["pass", "os.fork() and os.wait()"])
def test_the_exit_is_clean_during_a_compilation(ending):
    script = f"""
        import os, numpy as np, ortlane
        model = ortlane.Model({SOURCE!r}, device="cuda", cache_limit=0)
        for _ in range(4):
            model.run({{"x": np.ones((3, 32), "f")}})
        print(model.report().plans[0].tier, flush=True)
        {ending}
    """
    assert run_script(script, quiet=False) == "captured"
