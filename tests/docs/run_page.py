"""Runs a page's Python blocks in order, in one namespace. Usage: run_page.py PAGE VALUES.pickle"""

import ast
import asyncio
import pickle
import sys
from pathlib import Path

import ortlane
from manual import blocks

if __name__ == "__main__":
    page, values = map(Path, sys.argv[1:])
    # The README stands alone. Later pages assume the import.
    given = {"ortlane": ortlane, **pickle.loads(values.read_bytes())}
    names = {} if page.name == "README.md" else given
    for block in blocks(page):
        if block.language == "python" and not block.excuse:
            in_place = "\n" * (block.line - 1) + block.code  # A traceback then shows the page.
            code = compile(in_place, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if (waiting := eval(code, names)) is not None:
                asyncio.run(waiting)
