"""What became of each case, and the totals."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

Outcome = Literal[
    "compiled_whole", "compiled_in_part", "captured", "eager", "differed", "not_runnable", "crashed"
]
_TIERS_WITH_REASONS: tuple[Outcome, ...] = ("compiled_in_part", "captured", "eager")


@dataclass(frozen=True)
class Result:
    """An outcome up to `eager` is the tier that served, and means that its answers were plain's."""

    name: str
    outcome: Outcome
    detail: str = ""
    """Why the tier is no better, or what went wrong."""
    stock_passes: bool = False
    """Plain ONNX Runtime gives the published outputs."""
    calls: int = 0
    running: str = ""
    """At a crash: "stock", "Model" or "InferenceSession"."""
    rounding: str = ""
    """A difference that is beyond the type's tolerance, but within the noise of tensor cores."""
    plains_fault: str = ""
    """A difference from plain on CUDA, where the answers are those of plain on the CPU."""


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
        "reasons": {
            outcome: dict(Counter(_general(each.detail) for each in having(outcome)).most_common())
            for outcome in _TIERS_WITH_REASONS
        },
        "rounding": {result.name: result.rounding for result in results if result.rounding},
        "plains_fault": {each.name: each.plains_fault for each in results if each.plains_fault},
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


def _general(reason: str) -> str:
    """The reason without the names and numbers of one model, so that reasons can be counted."""
    reason = re.sub(r'(?:an unnamed|the) (\w+) node(?: "[^"]*")?', r"a \1 node", reason)
    return re.sub(r"\b(?:0x[0-9a-f]+|\d[\d.e+-]*)\b", "N", re.sub(r'"[^"]*"', '"..."', reason))
