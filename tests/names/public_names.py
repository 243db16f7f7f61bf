"""Compares what docs/limits.md promises with the lists in this folder, a name on each line.

Usage: public_names.py [--add] [LIST...]

Without a LIST it takes those that need neither Java nor Rust. --add writes the lines of new names.
It removes none: to remove or change a name breaks programs, and takes an edit by hand.
"""

import sys
from pathlib import Path

import names_in_c
import names_in_command
import names_in_java
import names_in_python
import names_in_rust

FOLDER = Path(__file__).parent
ROOT = FOLDER.parents[1]
# Each takes the checkout, and yields lines.
CORE = {
    "c": names_in_c.c_header,
    "cpp": names_in_c.cpp_headers,
    "symbols": names_in_c.exported_symbols,
    "python": names_in_python.package,
    "command": names_in_command.flags_and_keys,
    "options": names_in_python.options_and_statistics,
}
READERS = CORE | {"java": names_in_java.package, "rust": names_in_rust.crates}


def pinned(name):
    return set((FOLDER / f"{name}.txt").read_text().splitlines())


def complaint(wanted, found):
    """Empty if the list and the product agree."""
    lines = []
    if gone := sorted(wanted - found):
        lines += ["These public names were removed or changed, which breaks programs:", *gone]
    if new := sorted(found - wanted):
        lines += ["These are new. `make pin-names` adds them:", *new]
    return "\n".join(lines)


def main(words):
    names = [word for word in words if word != "--add"] or list(CORE)
    if not set(names) <= set(READERS):
        sys.exit(f"{__doc__}\nThe lists are {', '.join(READERS)}.")
    complaints = []
    for name in names:
        found = set(READERS[name](ROOT))
        if "--add" in words:
            lines = sorted(pinned(name) | found)
            (FOLDER / f"{name}.txt").write_text("".join(f"{line}\n" for line in lines))
        complaints.append(complaint(pinned(name), found))
    sys.exit("\n".join(filter(None, complaints)) or 0)


if __name__ == "__main__":
    main(sys.argv[1:])
