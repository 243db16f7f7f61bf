"""Draws the table of `ortlane_suite ... grid`: latency against throughput, for each case.

Usage: plot_grid.py TEXT_WITH_THE_TABLE PICTURE
"""

import itertools
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

HEADING = "| Case | Callers | Contender |"
COLOURS = {"plain": "#8a8a8a", "expert": "#d9822b", "ortlane": "#1f6fd0"}
COLUMNS = 4


class Point(NamedTuple):
    callers: str
    median_us: float
    calls_per_second: float


def read_table(text: str) -> dict[str, dict[str, list[Point]]]:
    """For each case and contender."""
    if HEADING not in text:
        sys.exit("The text has no table of the part grid.")
    cases: dict[str, dict[str, list[Point]]] = defaultdict(lambda: defaultdict(list))
    rows = text[text.index(HEADING) :].splitlines()[2:]
    for row in itertools.takewhile(lambda line: line.startswith("|"), rows):
        case, callers, contender, median, _, rate, _ = map(str.strip, row.strip("|").split("|"))
        cases[case][contender].append(Point(callers, float(median), float(rate)))
    return cases


def draw(cases: dict[str, dict[str, list[Point]]]) -> Figure:
    rows = -(-len(cases) // COLUMNS)
    figure = Figure(figsize=(3.2 * COLUMNS, 2.7 * rows + 0.6), layout="constrained")
    for place, (case, contenders) in enumerate(cases.items(), start=1):
        axes = figure.add_subplot(rows, COLUMNS, place, title=case, xscale="log", yscale="log")
        for contender, points in contenders.items():
            spots = [(point.calls_per_second, point.median_us / 1000) for point in points]
            axes.plot(*zip(*spots, strict=True), "o-", color=COLOURS[contender], label=contender)
            for point, spot in zip(points, spots, strict=True):
                axes.annotate(point.callers, spot, (4, -9), textcoords="offset points", size=8)
        axes.margins(0.15)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_minor_formatter(NullFormatter())
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.tick_params(labelsize=7)
    figure.axes[0].legend()
    figure.supxlabel("Calls a second. Each point is marked with its callers.")
    figure.supylabel("Median call, ms")
    return figure


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    draw(read_table(Path(sys.argv[1]).read_text())).savefig(sys.argv[2])
