"""Pins what a load concludes about real models: the rewrites' counts, and `max_batch` and `pad`.

`ORTLANE_ZOO` names a folder of further exports. With `ORTLANE_RECORD_VERDICTS=1` the tests write
what they find to verdicts.json, whose diff is then to be reviewed.
"""

import json
import os
import re
from pathlib import Path

import ortlane
import pytest

VERDICTS = Path(__file__).with_name("verdicts.json")
EXPECTED = json.loads(VERDICTS.read_text())
FOLDERS = {
    "benchmarks": os.environ.get("ORTLANE_MODELS", Path(__file__).parents[2] / "build/models"),
    "zoo": os.environ.get("ORTLANE_ZOO"),
}


def load(file, **options):
    return ortlane.Model(file, device="cpu", threads=1, optimization="none", **options)


def verdict(file, describe, **options):
    """`describe(model)`, or the cause of the refusal without the advice that follows it."""
    try:
        with load(file, **options) as model:
            return describe(model)
    except ortlane.Error as refusal:
        return "refused: " + re.split(r"\. [A-Z]", str(refusal))[0]


def batch_axes(model):
    axes = model.report().batching.axes
    return f"{len(axes)} ports, on axes {sorted(set(axes.values()))}"


def verdicts_of(file):
    with load(file, rewrites={"all": True}) as model:
        counts = {name: count for name, count in model.report().rewrites.items() if count}
        lengths = [d for d in (model.inputs[0].shape or ())[1:] if isinstance(d, str) and d]
    return {
        "rewrites": counts,
        "max_batch": verdict(file, batch_axes, max_batch=4),
        "pad": {name: verdict(file, lambda _: "exact", pad={name: [64]}) for name in lengths[:1]},
    }


@pytest.mark.parametrize("name", EXPECTED)
def test_verdicts_stay_as_recorded(name):
    group, stem = name.split("/")
    if not FOLDERS[group]:
        pytest.skip("needs ORTLANE_ZOO, a folder of exported models")
    file = Path(FOLDERS[group], f"{stem}.onnx")
    if not file.exists():
        pytest.skip(f"needs {file}")
    found = verdicts_of(file)
    if os.environ.get("ORTLANE_RECORD_VERDICTS"):
        VERDICTS.write_text(
            json.dumps(json.loads(VERDICTS.read_text()) | {name: found}, indent=1) + "\n"
        )
        pytest.skip("recorded")
    assert found == EXPECTED[name]
