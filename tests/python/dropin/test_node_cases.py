"""Both classes pass every backend node case of the `onnx` package that ONNX Runtime passes."""

import importlib
import os
import signal
import threading

import numpy as np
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
