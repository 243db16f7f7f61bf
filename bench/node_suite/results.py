"""What became of each case, and the totals."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

Outcome = Literal["captured", "eager", "differed", "not_runnable", "crashed"]


@dataclass(frozen=True)
class Result:
    """`captured` and `eager` mean that both of ortlane's classes agreed with plain ONNX Runtime."""

    name: str
    outcome: Outcome
    detail: str = ""
    stock_passes: bool = False
    """Plain ONNX Runtime gives the published outputs."""
    calls: int = 0
    running: str = ""
    """At a crash: "stock", "Model" or "InferenceSession"."""


def summarize(results: list[Result], total: int) -> dict[str, Any]:
    """The totals for `total` cases, of which those without a result were not reached."""

    def having(outcome: Outcome) -> list[Result]:
        return [result for result in results if result.outcome == outcome]

    return {
        "counts": {
            **{outcome: len(having(outcome)) for outcome in get_args(Outcome)},
            "not_reached": total - len(results),
        },
        "stock_passes": sum(result.stock_passes for result in results),
        "eager_reasons": dict(Counter(result.detail for result in having("eager")).most_common()),
        "differed": {result.name: result.detail for result in having("differed")},
        "crashed": {
            result.name: f"in {result.running}: {result.detail}" for result in having("crashed")
        },
        "cases": [asdict(result) for result in results],
    }


def faults_of_ours(results: list[Result]) -> list[Result]:
    """The cases that differed, or crashed while plain ONNX Runtime was not the one running."""
    return [
        result
        for result in results
        if result.outcome == "differed"
        or (result.outcome == "crashed" and result.running != "stock")
    ]
