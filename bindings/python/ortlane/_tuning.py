"""What tuning tried and chose."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from ._error import Error

_LONGEST_SECONDS = 1e9


@dataclass(frozen=True)
class TuningTrial:
    """One candidate: the seconds of a call, or 0 and why it does not count."""

    settings: str
    seconds: float
    failure: str


@dataclass(frozen=True)
class TuningReport:
    """What tuning chose.

    Attributes:
        inputs: Those that it timed. Empty for a model that is not tuned.
        settings: Each option's name and text. None means that the defaults won.
        speedup: Over the defaults.
    """

    inputs: str
    settings: list[tuple[str, str]]
    speedup: float
    trials: list[TuningTrial]


def read_tuning(fields: dict[str, Any]) -> TuningReport:
    return TuningReport(
        fields["inputs"],
        [(setting["name"], setting["text"]) for setting in fields["settings"]],
        fields["speedup"],
        [TuningTrial(**trial) for trial in fields["trials"]],
    )


def nanoseconds(budget: float | timedelta) -> int:
    seconds = budget.total_seconds() if isinstance(budget, timedelta) else budget
    if not seconds > 0:
        raise Error("invalid_argument", f"budget must be a time above 0, not {budget!r}.")
    return int(min(seconds, _LONGEST_SECONDS) * 1e9)
