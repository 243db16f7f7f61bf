"""A new release of a package cannot break a new clone."""

from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
FILES = [
    *ROOT.glob("requirements-*.txt"),
    *ROOT.glob("bench/requirements*.txt"),
    ROOT / "tests/python/dropin/requirements.txt",
]


@pytest.mark.parametrize("file", FILES, ids=lambda file: str(file.relative_to(ROOT)))
def test_every_requirement_has_a_lower_and_an_upper_bound(file):
    lines = [line for line in file.read_text().splitlines() if not line.startswith("#")]
    assert lines
    for line in lines:
        operators = {each.operator for each in Requirement(line).specifier}
        assert operators in ({"=="}, {">=", "<"}), line
