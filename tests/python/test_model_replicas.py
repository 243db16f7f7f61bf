"""Replicas and verify, as Python shows them."""

from ortlane import Model, ReplicaReport
from python_support import AFFINE, assert_affine, build, rows


def test_replicas_take_turns_and_each_verifies(random):
    with Model(build(AFFINE), device=["cpu", "cpu"], verify=1) as model:
        for _ in range(4):
            x = rows(random)
            assert_affine(model.run({"x": x}), x)
    assert model.report().replicas == [ReplicaReport("cpu", 2)] * 2
    assert model.stats()["verified_requests"] == 4
    assert model.stats()["differing_requests"] == 0
