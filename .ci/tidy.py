"""Runs clang-tidy on every unit of a finished build, except those that passed as they are now.

Usage: tidy.py BUILD_FOLDER
"""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[1].resolve()
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ortlane-tidy"


def output(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


@cache
def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def inputs_by_object(build: Path) -> dict[Path, list[Path]]:
    """Every file that the compiler read for each object, as ninja recorded it."""
    inputs = {}
    for entry in output("ninja", "-C", build, "-t", "deps").strip().split("\n\n"):
        head, *files = entry.splitlines()
        inputs[build / head.split(": #deps")[0]] = [build / file.strip() for file in files]
    return inputs


def main(build: Path) -> int:
    inputs = inputs_by_object(build)
    settings = [output("clang-tidy", "--version")]
    settings += [digest(ROOT / folder / ".clang-tidy") for folder in (".", "tests")]

    def passes(unit: dict[str, str]) -> bool:
        key = [*settings, unit["command"].replace(str(ROOT), "")]
        key += map(digest, inputs[build / unit["output"]])
        passed = CACHE / hashlib.sha256("\n".join(key).encode()).hexdigest()
        if passed.exists():
            return True
        # A folder's files come as one, which lies in the build folder, away from their settings.
        is_test = (build / unit["output"]).is_relative_to(build / "tests")
        config = f"--config-file={ROOT / ('tests' if is_test else '.') / '.clang-tidy'}"
        done = subprocess.run(
            ["clang-tidy", "--quiet", config, "-p", build, unit["file"]],
            capture_output=True,
            text=True,
        )
        if done.returncode == 0:
            passed.touch()
        else:
            print(done.stdout or done.stderr, flush=True)
        return done.returncode == 0

    CACHE.mkdir(parents=True, exist_ok=True)
    units = json.loads((build / "compile_commands.json").read_text())
    ours = [unit for unit in units if ".venv" not in Path(unit["file"]).parts]
    # The largest first, so that no core is left with one of them at the end.
    ours.sort(key=lambda unit: -(build / unit["output"]).stat().st_size)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, ours))
    print(f"clang-tidy: {sum(results)} units clean, {results.count(False)} with findings")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
