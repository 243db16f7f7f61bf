"""The time that tuning may take."""

from datetime import timedelta

from ._error import Error

_LONGEST_SECONDS = 1e9


def nanoseconds(budget: float | timedelta) -> int:
    seconds = budget.total_seconds() if isinstance(budget, timedelta) else budget
    if not seconds > 0:
        raise Error("invalid_argument", f"budget must be a time above 0, not {budget!r}.")
    return int(min(seconds, _LONGEST_SECONDS) * 1e9)
