"""The plot and the last sentence of `ortlane bench`. No test here asserts a speed."""

import math
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from cli_models import from_text

QUICK = ("--device", "cpu", "--threads", "1", "--seconds", "0.02")
NEGATE = "(float[N,64] x) => (float[N,64] y) { y = Neg(x) }"
SVG = "{http://www.w3.org/2000/svg}"


def test_the_plot_has_each_timing_at_its_place_on_logarithmic_axes(ortlane):
    cases = ("--batch", "1,256", "--callers", "1,2")
    timings = ortlane.json("bench", from_text(NEGATE), *cases, "--plot", "p.svg", *QUICK)["timings"]
    drawn, measured = [], []
    for series in ElementTree.parse("p.svg").iter(SVG + "g"):
        markers = [path.get("d") for path in series if path.get("stroke") == "white"]
        drawn += [[float(at) for at in d[1:].split("m")[0].split()] for d in markers]
        measured += [
            (math.log(row["rows_per_second"]), -math.log(row["median_us"]))
            for row in timings
            if row["name"] == series.get("id")
        ]
    assert len(drawn) == len(timings)
    for pixels, values in zip(np.transpose(drawn), np.transpose(measured), strict=True):
        line = np.polyfit(values, pixels, 1)
        assert line[0] > 0
        np.testing.assert_allclose(np.polyval(line, values), pixels, atol=0.2)


@pytest.mark.linux
def test_a_name_stays_plain_text_in_the_plot(ortlane):
    model = from_text(NEGATE, "<script>&\x1b\uffff.onnx")
    ortlane("bench", model, "--batch", "1", "--plot", "p.svg", *QUICK)
    title = ElementTree.parse("p.svg").find(SVG + "title").text
    assert title.startswith("<script>&\\x1b")


def test_a_plot_that_cannot_be_written_fails_before_the_timings(ortlane):
    assert ".svg" in ortlane.error("bench", "absent.onnx", "--plot", "p.png", status=2)
    assert "folder" in ortlane.error("bench", "absent.onnx", "--plot", "absent/p.svg")
    assert "--load" in ortlane.error("bench", "absent.onnx", "--plot", "p.svg", "--load", status=2)
    assert list(Path().iterdir()) == []


def test_bench_ends_with_what_limits_the_model(ortlane):
    words = ("bench", from_text(NEGATE), "--batch", "1", *QUICK)
    assert "4 times the rows take" in ortlane(*words).stdout.splitlines()[-1]
    assert "limits this model" in ortlane.json(*words)["limit"]
