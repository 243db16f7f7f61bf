"""Both classes pass every backend node case of the `onnx` package that ONNX Runtime passes."""

import dataclasses
import importlib
import os
import signal
import threading
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import ortlane
import pytest


@pytest.fixture
def suite(bench):
    for module in "cases", "check", "feeds", "results", "workers":
        importlib.import_module(f"node_suite.{module}")
    return importlib.import_module("node_suite")


def test_every_case_that_ort_runs_gets_orts_answers(suite):
    with suite.workers.Pool("cpu", jobs=2) as pool:
        cases = suite.cases.load_cases()
        results = list(pool.run(cases, case_seconds=120))
    assert suite.results.faults_of_ours(results) == []
    assert sorted(result.name for result in results) == sorted(case.name for case in cases)
    assert sum(result.stock_passes and result.calls == 8 for result in results) > 1000


def test_the_values_change_from_call_to_call(suite):
    case = suite.cases.canary()
    feeds = suite.feeds.changing_feeds(case, onnxruntime.InferenceSession(case.model))
    assert len({feed["x"].tobytes() for feed in feeds}) == len(feeds) == 8


def test_a_stale_answer_would_be_noticed(suite, monkeypatch):
    case = suite.cases.canary()
    checker = suite.check.Checker("cpu", case, lambda _: None)
    assert checker.check(case).outcome == "eager"
    run = ortlane.Model.run
    monkeypatch.setattr(ortlane.Model, "run", lambda model, *_, **__: run(model, case.feed))
    result = checker.check(case)
    assert result.outcome == "differed" and result.detail.startswith("Model: call 2")


def test_a_folders_models_get_inputs_that_they_accept(suite, tmp_path):
    models = {
        "needs_32": "y = Reshape(x, halves)",
        "needs_6": "y = Reshape(x, thirds)",
        "draws": "y = RandomUniformLike(x)",
    }
    for name, node in models.items():
        text = f"""<ir_version: 9, opset_import: ["": 17]> net (float[n] x) => (y)
            <int64[2] halves = {{2, 16}}, int64[2] thirds = {{3, 2}}> {{ {node} }}"""
        onnx.save(onnx.parser.parse_model(text), tmp_path / f"{name}.onnx")
    checker = suite.check.Checker("cpu", suite.cases.canary(), lambda _: None)
    outcomes = {
        each.name: checker.check(each).outcome for each in suite.cases.load_folder(tmp_path)
    }
    assert outcomes == {"needs_32": "eager", "needs_6": "not_runnable", "draws": "eager"}


@pytest.mark.parametrize(
    ("tier", "left", "multiplies", "error", "outcome"),
    [
        ("compiled", 0, False, 0, "compiled_whole"),
        ("compiled", 1, False, 0, "compiled_in_part"),
        ("captured", 0, False, 0, "captured"),
        ("compiled", 0, True, 4e-3, "compiled_whole"),
        ("compiled", 0, True, 4e-2, "differed"),
        ("compiled", 0, False, 4e-3, "differed"),
        ("captured", 0, True, 4e-3, "differed"),
    ],
)
def test_only_compiled_matrix_products_may_round_differently(
    suite, monkeypatch, tier, left, multiplies, error, outcome
):
    case = dataclasses.replace(suite.cases.canary(), multiplies_matrices=multiplies)
    checker = suite.check.Checker("cpu", case, lambda _: None, drop_in=False)
    nodes = [SimpleNamespace(subject='the LSTM node "a"', reason="has no lowering")] * left
    plan = SimpleNamespace(tier=tier, runtime_nodes=nodes, not_compiled_reason="")
    monkeypatch.setattr(ortlane.Model, "report", lambda _: SimpleNamespace(plans=[plan]))
    monkeypatch.setattr(ortlane.Model, "run", lambda _, feed: {"y": -feed["x"] * (1 + error)})
    monkeypatch.setattr(checker, "_why_eager", lambda *_: "")
    result = checker.check(case)
    assert result.outcome == outcome
    assert bool(result.rounding) == (error > 0 and outcome != "differed")
    reasons = suite.results.summarize([result], 1)["reasons"]["compiled_in_part"]
    assert reasons == ({"a LSTM node has no lowering": 1} if left else {})


class Unreliable:
    """A checker that meets the fate that each case is named for."""

    def __init__(self, _device, _canary, enter):
        self.enter = enter

    def check(self, case):
        from node_suite.results import Result

        if case.name == "dies":
            os.kill(os.getpid(), signal.SIGKILL)
        self.enter("Model")
        if case.name == "hangs":
            threading.Event().wait()
        if case.name == "poisons":
            raise RuntimeError("The device was lost")
        return Result(case.name, "captured")


def test_a_case_that_kills_or_hangs_its_worker_is_recorded_and_the_rest_run(suite):
    names = ["dies", "poisons", "hangs", "works"]
    cases = [suite.cases.Case(name, b"", {"x": np.zeros(1)}, []) for name in names]
    with suite.workers.Pool("cpu", jobs=1, make=Unreliable) as pool:
        assert list(pool.run(cases, deadline=0)) == []
        results = list(pool.run(cases, case_seconds=3))
    assert [(result.outcome, result.running) for result in results] == [
        ("crashed", "stock"),
        ("crashed", "Model"),
        ("crashed", "Model"),
        ("captured", ""),
    ]
    assert "The device was lost" in results[1].detail and "hung" in results[2].detail
    assert [result.name for result in suite.results.faults_of_ours(results)] == names[1:3]
