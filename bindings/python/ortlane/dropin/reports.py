"""Reports on sessions."""

import dataclasses
from collections import defaultdict
from typing import Any

from .. import BatchingReport, Fallback, Report, TuningReport, WeightsReport
from .providers import CUDA
from .stock import onnxruntime


def with_notices(report: Report, notices: list[str]) -> Report:
    text = report.text + "".join(_line("notice", notice) for notice in notices)
    return dataclasses.replace(report, notices=report.notices + notices, text=text)


def stock_stats(requests: int = 0, failed: int = 0) -> dict[str, Any]:
    """Every other count is 0."""
    counts = {"requests": requests, "failed_requests": failed}
    runs = dict.fromkeys(("batches", "eager_runs"), requests - failed)
    return defaultdict(int, {**counts, **runs, "histograms": {}})


def stock_report(session: Any, fallbacks: list[Fallback], stats: dict[str, Any]) -> Report:
    """The little that is known of a session that plain ONNX Runtime serves."""
    cuda = session.get_provider_options().get(CUDA)
    provider = session.get_providers()[0]
    return Report(
        device="cpu" if cuda is None else f"cuda:{cuda.get('device_id', 0)}",
        device_name="",
        device_reason="",
        provider=provider.removesuffix("ExecutionProvider").lower(),
        precision="",
        rewrites={},
        runtime_version=onnxruntime.__version__,
        runtime_path=onnxruntime.__path__[0],
        lanes=0,
        memory_limit=0,
        weights=WeightsReport(0, "ONNX Runtime", "unused"),
        batching=BatchingReport(0, {}, {}),
        replicas=[],
        engines=[],
        tuning=TuningReport("", [], 1, []),
        plans=[],
        fallbacks=fallbacks,
        notices=[],
        stats=stats,
        text=_line("provider", provider)
        + "".join(_line("fallback", each.reason) for each in fallbacks),
    )


def _line(label: str, content: str) -> str:
    """As the library writes it: a model's names cannot send commands to the terminal."""
    shown = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in content)
    return f"{label:<10} {shown}\n"
