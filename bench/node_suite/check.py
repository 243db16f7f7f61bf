"""Runs one case through plain ONNX Runtime, `ortlane.Model` and `ortlane.InferenceSession`."""

from __future__ import annotations

import functools
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import onnxruntime
import ortlane
from ortlane.dropin import FallbackWarning

from .cases import Case
from .compare import difference, float8_as_bytes
from .feeds import Feed, changing_feeds, generate_feed
from .results import Outcome, Result

# What TF32 or float16 products may add to a difference, as a share of an output's typical value.
_TENSOR_CORE_NOISE = 1e-2


@dataclass(frozen=True)
class _Call:
    feed: Feed
    answer: list[Any]


class _Served(NamedTuple):
    answers: list[Any]
    tier: Outcome
    reason: str


class Checker:
    """Holds what a worker opens once. `enter` is told whose code is about to run."""

    def __init__(
        self, device: str, canary: Case, enter: Callable[[str], None], drop_in: bool = True
    ) -> None:
        onnxruntime.set_default_logger_severity(4)
        self._device = device
        self._canary = canary
        self._enter = enter
        self._runners = {"Model": self._run_model}
        if drop_in:
            self._runners["InferenceSession"] = self._run_session
        # ortlane goes first: it finds the CUDA libraries wherever pip put them.
        self._first_model = ortlane.Model(canary.model, device=device, threads=1)
        self._canary_session = self._open_stock(canary, device)

    def check(self, case: Case) -> Result:
        """Raises if the case has left the process unable to run anything."""
        try:
            case, calls = self._ask_stock(case)
        except _RefusedError as refusal:
            return Result(case.name, "not_runnable", _brief(refusal))
        stock_passes = case.expected is not None and not _from_published(case, calls[0].answer)
        result = functools.partial(Result, case.name, stock_passes=stock_passes, calls=len(calls))
        agreed = []
        for who, run in self._runners.items():
            self._enter(who)
            try:
                answers, tier, reason = run(case, calls)
                # Only a compiled plan has other kernels than plain's.
                is_compiled = tier.startswith("compiled")
                wrong, rounding = _first_difference(case, answers, calls), ""
                if wrong and is_compiled and case.multiplies_matrices:
                    rounding = wrong
                    wrong = _first_difference(case, answers, calls, _TENSOR_CORE_NOISE)
                fault = ""
                if wrong and self._cpu_agrees(case, answers, calls):
                    wrong, rounding, fault = "", "", wrong
                if stock_passes and not (wrong or case.unseeded or is_compiled):
                    wrong = _from_published(case, answers[0])
            except Exception as failure:
                self._check_health(failure)
                wrong = f"{type(failure).__name__}: {_brief(failure)}"
            if wrong:
                again = [call.answer for call in self._ask_stock(case)[1]]
                if _first_difference(case, again, calls):
                    wrong += " (plain ONNX Runtime also differs from itself)"
                return result("differed", f"{who}: {wrong}")
            agreed.append(result(tier, _brief(reason), rounding=rounding, plains_fault=fault))
        return agreed[0]

    def _ask_stock(self, case: Case) -> tuple[Case, list[_Call]]:
        """The case with its generated inputs, if it has no published ones, and the calls."""
        self._enter("stock")
        try:
            stock = self._open_stock(case, self._device)
            judge = self._open_judge(case)
            if case.expected is None:
                case = replace(case, feed=generate_feed(case, judge or stock))
            calls = [_Call(case.feed, stock.run(None, case.feed))]
            if case.expected is None and difference(stock.run(None, case.feed), calls[0].answer):
                case = replace(case, unseeded=True)
        except Exception as failure:
            self._check_health(failure)
            raise _RefusedError(failure) from failure
        for feed in changing_feeds(case, judge)[1:]:
            try:
                calls.append(_Call(feed, stock.run(None, feed)))
            except Exception as failure:
                self._check_health(failure)  # Otherwise CUDA's kernel is the stricter one.
        return case, calls

    def _cpu_agrees(self, case: Case, answers: list[Any], calls: list[_Call]) -> bool:
        """Whether the answers are the CPU provider's, so that plain's CUDA kernel is wrong."""
        judge = self._open_judge(case)
        if judge is None:
            return False
        on_cpu = [_Call(call.feed, judge.run(None, call.feed)) for call in calls]
        noise = _TENSOR_CORE_NOISE if case.multiplies_matrices else 0
        return not _first_difference(case, answers, on_cpu, noise)

    def _open_judge(self, case: Case) -> Any:
        try:
            return self._open_stock(case, "cpu")
        except Exception:
            return None  # Some operators have only a CUDA kernel.

    def _run_model(self, case: Case, calls: list[_Call]) -> _Served:
        with ortlane.Model(case.model, device=self._device, threads=1, lanes=1) as model:
            if not case.seeded:
                model.warm_up(calls[0].feed)
            plans, before = model.report().plans, model.stats()
            answers = [float8_as_bytes(list(model.run(call.feed).values())) for call in calls]
            if reason := self._why_eager(model, len(calls), before):
                return _Served(answers, "eager", reason)
            return _Served(answers, *_tier_of((plans or model.report().plans)[0]))

    def _run_session(self, case: Case, calls: list[_Call]) -> _Served:
        """With no warm-up and no compiler, so the calls pass from eager runs to replays."""
        with warnings.catch_warnings():
            warnings.simplefilter("error", FallbackWarning)
            # Without an option, ONNX Runtime's own session would serve the CPU and some models.
            session_class = functools.partial(
                ortlane.InferenceSession, ortlane_options={"compile": False}
            )
            session = _open(session_class, case, self._device)
            answers = [session.run(None, call.feed) for call in calls]
        reason = self._why_eager(session, len(calls), {"requests": 0, "graph_replays": 0})
        return _Served(answers, "eager" if reason else "captured", reason)

    def _why_eager(self, served: Any, calls: int, stats_before: Mapping[str, Any]) -> str:
        stats, report = served.stats(), served.report()
        requests = stats["requests"] - stats_before["requests"]
        if requests != calls or not report.device.startswith(self._device):
            raise AssertionError(f"served {requests} of {calls} calls on {report.device}")
        if stats["graph_replays"] > stats_before["graph_replays"]:
            return ""
        if self._device == "cpu":
            return "the CPU has no graphs"
        return str(report.fallbacks[0].reason) if report.fallbacks else "no reason is given"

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


def _tier_of(plan: ortlane.PlanReport) -> tuple[Outcome, str]:
    if plan.tier != "compiled":
        return "captured", plan.not_compiled_reason
    if not plan.runtime_nodes:
        return "compiled_whole", ""
    return "compiled_in_part", f"{plan.runtime_nodes[0].subject} {plan.runtime_nodes[0].reason}"


def _from_published(case: Case, answer: list[Any]) -> str:
    return difference(answer, float8_as_bytes(case.expected or []), (case.rtol, case.atol))


def _first_difference(case: Case, answers: list[Any], calls: list[_Call], noise: float = 0) -> str:
    """All answers are compared after the last call, so one that a later call overwrote shows."""
    if len(answers) != len(calls):
        return f"{len(answers)} answers to {len(calls)} calls"
    for number, (answer, call) in enumerate(zip(answers, calls, strict=True), start=1):
        if found := difference(answer, call.answer, values=not case.unseeded, noise=noise):
            return f"call {number}, {found}"
    return ""


def _brief(message: object) -> str:
    return " ".join(str(message).split())[:400]
