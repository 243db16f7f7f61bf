"""Shows that the tests can fail: each of these faults, planted in a copy, must turn them red.

Usage: plant_faults.py FOLDER [CMAKE_ARGUMENT...]
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]


class Fault(NamedTuple):
    name: str
    file: str
    right: str
    wrong: str


FAULTS = [
    Fault(
        "no wait for a large upload",
        "src/exec/graph_launch.cpp",
        "if (uploaded_ahead_) events_",
        "if (false) events_",
    ),
    Fault(
        "no wait for the caller's stream",
        "src/exec/graph_launch.cpp",
        "if (follows_caller) events_",
        "if (false) events_",
    ),
    Fault(
        "a slot's upload skipped",
        "src/exec/graph_launch.cpp",
        "copies_in_.push_back({Copy::upload, to, from, region.bytes});",
        "",
    ),
    Fault(
        "a graph's scratch freed under it",
        "src/device/memory_scope.cpp",
        "slabs_.insert(lease.slab());",
        "",
    ),
    Fault(
        "two rows of a batch swapped",
        "src/batching/batch.cpp",
        "{axis, at}, from.rows",
        "{axis, from.rows == 1 && (at == 2 || at == 3) ? 5 - at : at}, from.rows",
    ),
    Fault(
        "a row of a batch left stale",
        "src/batching/batch.cpp",
        "if (!feeds_[index] || !axis) continue;",
        "if (!feeds_[index] || !axis || at == 3) continue;",
    ),
    Fault(
        "state left stale",
        "src/sequence/step.cpp",
        "tensors_.values[ports_.links()[index].feed] = next;",
        "",
    ),
    Fault(
        "batched state left stale",
        "src/sequence/step.cpp",
        "tensors->values[link.feed] = std::move(*next++);",
        "++next;",
    ),
]


def copy_checkout(to: Path) -> None:
    names = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    for old in [*to.glob("src/**/*.cpp"), *to.glob("tests/**/*.cpp")]:
        if not (ROOT / old.relative_to(to)).exists():
            old.unlink()
    for name in filter(None, names):
        if (to / name).exists() and (to / name).read_bytes() == (ROOT / name).read_bytes():
            continue
        (to / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, to / name)


def first_failure(build: Path) -> str | None:
    """Builds and runs the tests of the simulated device. None means that they passed."""
    building = ["cmake", "--build", str(build), "--target", "ortlane_tests"]
    subprocess.run(building, check=True, stdout=subprocess.DEVNULL)
    tests = [str(build / "bin/ortlane_tests"), "--gtest_filter=*/simulated", "--gtest_fail_fast"]
    done = subprocess.run(tests, capture_output=True, text=True, errors="replace")
    (build / "tests.log").write_text(done.stdout + done.stderr)
    if done.returncode == 0:
        return None
    # A crash leaves no verdict.
    failed = re.findall(r"\[ +FAILED +\] ([\w./]+)", done.stdout)[:1]
    return str((failed or re.findall(r"\[ RUN +\] (\S+)", done.stdout))[-1])


def main(copy: Path, arguments: list[str]) -> int:
    copy_checkout(copy)
    build = copy / "build/release"
    settings = ["-GNinja", "-DORTLANE_BUILD_TESTS=ON", "-DCMAKE_CXX_FLAGS_RELEASE=-O0"]
    subprocess.run(["cmake", "-S", str(copy), "-B", str(build), *settings, *arguments], check=True)
    if failure := first_failure(build):
        sys.exit(f"{failure} fails without any fault. See {build}/tests.log.")
    missed = 0
    for fault in FAULTS:
        text = (ROOT / fault.file).read_text()
        (copy / fault.file).write_text(text.replace(fault.right, fault.wrong))
        try:
            failure = first_failure(build)
        finally:
            (copy / fault.file).write_text(text)
        print(f"{fault.name}: {f'caught by {failure}' if failure else 'NOT CAUGHT'}", flush=True)
        missed += failure is None
    return 1 if missed else 0


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
