"""No public name is removed or changed. `make test-java` and `make lint-rust` check theirs."""

import subprocess
import sys

import pytest
from public_names import CORE, ROOT, complaint, pinned


@pytest.mark.parametrize("name", CORE)
def test_public_names_are_those_of_the_list(name):
    # In a process of its own, which keeps libclang and Ray's modules out of the other tests.
    command = [sys.executable, ROOT / "tests/names/public_names.py", name]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


def test_a_changed_signature_is_noticed(tmp_path):
    header = (ROOT / "include/ortlane/ortlane.h").read_text()
    (tmp_path / "include/ortlane").mkdir(parents=True)
    changed = header.replace("uint32_t flags", "uint64_t flags")
    (tmp_path / "include/ortlane/ortlane.h").write_text(changed)
    gone, new = complaint(pinned("c"), set(CORE["c"](tmp_path))).split("These are new")
    assert "ortlane_model_trim" in gone and "uint32_t" in gone
    assert "ortlane_model_trim" in new and "uint64_t" in new
