"""Runs a page's Python blocks in order, in one namespace. Usage: run_page.py PAGE VALUES.pickle"""

import pickle
import sys
from pathlib import Path

import ortlane
from manual import python_to_run

# A newcomer types these pages in as they are. The others assume the import and some values.
SELF_CONTAINED = {"README", "start", "python", "embeddings", "detection", "generation"}


def run_page(page, values):
    """Returns the page's variables."""
    names = {} if page.stem in SELF_CONTAINED else {"ortlane": ortlane, **values}
    for block in python_to_run(page):
        in_place = "\n" * (block.line - 1) + block.code  # A traceback then shows the page.
        exec(compile(in_place, page, "exec"), names)
    return names


if __name__ == "__main__":
    page, values = map(Path, sys.argv[1:])
    run_page(page, pickle.loads(values.read_bytes()))
