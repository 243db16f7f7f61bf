"""`make plant-faults` is too slow for every run. This keeps its list in step with the code."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FAULTS = runpy.run_path(str(ROOT / "scripts/plant_faults.py"))["FAULTS"]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_a_fault_has_one_place_to_go(fault):
    assert (ROOT / fault.file).read_text().count(fault.right) == 1
