"""Runs one case through plain ONNX Runtime, `ortlane.Model` and `ortlane.InferenceSession`."""

from __future__ import annotations

import functools
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import onnxruntime
import ortlane
from ortlane.dropin import FallbackWarning

from .cases import Case
from .compare import difference, float8_as_bytes
from .feeds import Feed, changing_feeds
from .results import Result


@dataclass(frozen=True)
class _Call:
    feed: Feed
    answer: list[Any]


class Checker:
    """Holds what a worker opens once. `enter` is told whose code is about to run."""

    def __init__(self, device: str, canary: Case, enter: Callable[[str], None]) -> None:
        onnxruntime.set_default_logger_severity(4)
        self._device = device
        self._canary = canary
        self._enter = enter
        # ortlane goes first: it finds the CUDA libraries wherever pip put them.
        self._first_model = ortlane.Model(canary.model, device=device, threads=1)
        self._canary_session = self._open_stock(canary, device)

    def check(self, case: Case) -> Result:
        """Raises if the case has left the process unable to run anything."""
        try:
            calls = self._ask_stock(case)
        except _RefusedError as refusal:
            return Result(case.name, "not_runnable", _brief(refusal))
        published = float8_as_bytes(case.expected)
        tolerance = (case.rtol, case.atol)
        stock_passes = not difference(calls[0].answer, published, tolerance)
        reasons = []
        for who, run in ("Model", self._run_model), ("InferenceSession", self._run_session):
            self._enter(who)
            try:
                answers, reason = run(case, calls)
                wrong = _first_difference(case, answers, calls)
                if stock_passes and not wrong and not case.unseeded:
                    wrong = difference(answers[0], published, tolerance)
            except Exception as failure:
                self._check_health(failure)
                wrong = f"{type(failure).__name__}: {_brief(failure)}"
            if wrong:
                if _first_difference(case, [call.answer for call in self._ask_stock(case)], calls):
                    wrong += " (plain ONNX Runtime also differs from itself)"
                return Result(case.name, "differed", f"{who}: {wrong}", stock_passes, len(calls))
            reasons.append(reason)
        reason = next(filter(None, reasons), "")
        return Result(
            case.name, "eager" if reason else "captured", reason, stock_passes, len(calls)
        )

    def _ask_stock(self, case: Case) -> list[_Call]:
        self._enter("stock")
        try:
            stock = self._open_stock(case, self._device)
            calls = [_Call(case.feed, stock.run(None, case.feed))]
        except Exception as failure:
            self._check_health(failure)
            raise _RefusedError(failure) from failure
        try:
            judge = self._open_stock(case, "cpu")
        except Exception:
            judge = None  # Some operators have only a CUDA kernel.
        for feed in changing_feeds(case, judge)[1:]:
            try:
                calls.append(_Call(feed, stock.run(None, feed)))
            except Exception as failure:
                self._check_health(failure)  # Otherwise CUDA's kernel is the stricter one.
        return calls

    def _run_model(self, case: Case, calls: list[_Call]) -> tuple[list[Any], str]:
        with ortlane.Model(case.model, device=self._device, threads=1) as model:
            answers = [float8_as_bytes(list(model.run(call.feed).values())) for call in calls]
            return answers, self._why_eager(model, len(calls))

    def _run_session(self, case: Case, calls: list[_Call]) -> tuple[list[Any], str]:
        with warnings.catch_warnings():
            warnings.simplefilter("error", FallbackWarning)
            # Without an option, ONNX Runtime's own session would serve the CPU and some models.
            session_class = functools.partial(
                ortlane.InferenceSession, ortlane_options={"lanes": 0}
            )
            session = _open(session_class, case, self._device)
            answers = [session.run(None, call.feed) for call in calls]
        return answers, self._why_eager(session, len(calls))

    def _why_eager(self, served: Any, calls: int) -> str:
        stats, report = served.stats(), served.report()
        if stats["requests"] != calls or not report.device.startswith(self._device):
            raise AssertionError(f"served {stats['requests']} of {calls} calls on {report.device}")
        if stats["graph_replays"] > 0:
            return ""
        if self._device == "cpu":
            return "the CPU has no graphs"
        return _general(report.fallbacks[0].reason) if report.fallbacks else "no reason is given"

    def _open_stock(self, case: Case, device: str) -> Any:
        return _open(onnxruntime.InferenceSession, case, device)

    def _check_health(self, failure: Exception) -> None:
        """A CUDA fault makes every later call in the process fail."""
        try:
            self._canary_session.run(None, self._canary.feed)
            if re.search("cuda|cudnn|cublas", str(failure), re.IGNORECASE):
                self._open_stock(self._canary, self._device)
        except Exception as lost:
            raise RuntimeError(f"The device was lost after: {_brief(failure)}") from lost


class _RefusedError(Exception):
    """Plain ONNX Runtime cannot run the case as published."""


def _open(session_class: Any, case: Case, device: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # The default search takes seconds, and would pick other algorithms than ortlane's.
    cuda = ("CUDAExecutionProvider", {"cudnn_conv_algo_search": "HEURISTIC"})
    provider = cuda if device == "cuda" else ("CPUExecutionProvider", {})
    session = session_class(case.model, options, [provider], enable_fallback=0)
    if session.get_providers()[0] != provider[0]:
        raise RuntimeError(f"{provider[0]} did not load")
    return session


def _first_difference(case: Case, answers: list[Any], calls: list[_Call]) -> str:
    """All answers are compared after the last call, so one that a later call overwrote shows."""
    if len(answers) != len(calls):
        return f"{len(answers)} answers to {len(calls)} calls"
    for number, (answer, call) in enumerate(zip(answers, calls, strict=True), start=1):
        if found := difference(answer, call.answer, values=not case.unseeded):
            return f"call {number}, {found}"
    return ""


def _general(reason: str) -> str:
    """The reason without the names and numbers of one model, so that reasons can be counted."""
    reason = re.sub(r'(?:an unnamed|the) (\w+) node(?: "[^"]*")?', r"a \1 node", reason)
    return re.sub(r"\b(?:0x[0-9a-f]+|\d+)\b", "N", re.sub(r'"[^"]*"', '"..."', _brief(reason)))


def _brief(message: object) -> str:
    return " ".join(str(message).split())[:400]
