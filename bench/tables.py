"""Prints results as Markdown tables."""


def verdict(ratio: float, target: float) -> str:
    """For a ratio that should be at least `target`. A target of 0 is none."""
    return f"{target:g}x {'met' if ratio >= target else 'MISSED'}" if target else ""


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|", flush=True)
