"""Checks that the library and the command would build and run on Windows.

Usage: check_windows.py BUILD_FOLDER COMPILER [FLAG...]

It has MinGW parse each unit of a build for Linux. It also searches for what compiles, and passes
under Wine, but fails on Windows or with MSVC.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1].resolve()
# Outside src/platform. Wine's drive Z: is the Linux root, so it would open such a path.
FORBIDDEN = {
    r'"/(proc|sys|dev|tmp|usr|etc|var|opt|home|run)\b': "a path that only Linux has",
    r'"[^"]*\.(so|dll)\b[^"]*"': "a library's name, which belongs in platform/library_names.cpp",
    r'environment\("(HOME|XDG_\w+|LD_\w+|TMPDIR)"': "a variable that only Linux has",
    r"(?<!scanner)\.(generic_)?string\(\)": "a conversion that is lossy with MSVC; use to_utf8",
    r"\b(fs|filesystem)::(weakly_)?canonical\(": "blind to links with MinGW; use real_path",
    r"__builtin_|__attribute__|__int128|\[\[gnu::": "an extension that MSVC lacks",
    r"#\s*if.*(_WIN32|__linux__|_MSC_VER)": "a test of the system, which belongs in src/platform",
}
EXEMPT = (
    *("src/platform/", "bindings/python/src/sockets.h"),
    *("include/ortlane/export.h", "include/ortlane/ortlane.h"),
)


def search(root: Path = ROOT) -> list[str]:
    findings = []
    for top in ("include", "src", "cli", "bindings/python/src"):
        for path in sorted((root / top).rglob("*")):
            file = path.relative_to(root).as_posix()
            if path.suffix not in (".h", ".hpp", ".cpp") or file.startswith(EXEMPT):
                continue
            for number, line in enumerate(path.read_text().splitlines(), 1):
                findings += [
                    f"{file}:{number}: {found[0]} is {fault}"
                    for pattern, fault in FORBIDDEN.items()
                    if not line.lstrip().startswith("//") and (found := re.search(pattern, line))
                ]
    return findings


def commands_for_windows(build: Path, compiler: list[str]) -> list[list[str]]:
    commands = []
    for unit in json.loads((build / "compile_commands.json").read_text()):
        if (build / unit["output"]).relative_to(build).parts[0] not in ("src", "cli"):
            continue
        words = shlex.split(unit["command"])
        flags = [word for word in words if word.startswith(("-D", "-I", "-W", "-std"))]
        flags += [f"-isystem{words[at + 1]}" for at, word in enumerate(words) if word == "-isystem"]
        source = Path(unit["file"])
        if "/platform/linux/" in source.read_text():
            twins = sorted((ROOT / "src/platform/windows").glob("*.cpp"))
            source = build / "windows_platform.cpp"
            source.write_text("".join(f'#include "{twin}"\n' for twin in twins))
        commands.append([*compiler, *flags, "-DORTLANE_BUILDING", "-fsyntax-only", str(source)])
    return commands


def main(build: Path, compiler: list[str]) -> int:
    findings = search()
    commands = commands_for_windows(build, compiler)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = sum(done.returncode != 0 for done in pool.map(subprocess.run, commands))
    print(*findings, f"Windows: {failures} of {len(commands)} units fail to compile.", sep="\n")
    return 1 if findings or failures or not commands else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
