"""Each code block of the manual runs, is part of a program that runs, or says why not."""

import os
import pickle
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from manual import PAGES, ROOT, blocks, python_to_run
from readers_files import VALUES, write_files

BLOCKS = [block for page in PAGES for block in blocks(page)]
# `make test` builds and runs all of these.
PROGRAMS = {
    "c": ["examples/c/*.c"],
    "cpp": ["examples/cpp/*.cpp"],
    "cmake": ["tests/process/*consumer/CMakeLists.txt"],
    "java": ["examples/java/*.java"],
    "xml": ["bindings/java/src/test/consumer/pom.xml"],
    "rust": ["bindings/rust/ortlane/examples/*.rs", "bindings/rust/ortlane/tests/api/guide.rs"],
}
# What keeps a command brief.
BRIEFLY = {"bench": ["--seconds", "0.01"]}
# test_guides.py runs these pages, and checks their results.
GUIDES = {"embeddings.md", "detection.md", "generation.md"}


def checked(*languages):
    return [block for block in BLOCKS if block.language in languages and not block.excuse]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("reader")
    write_files(made)
    (made / "values.pickle").write_bytes(pickle.dumps(VALUES))
    return made


@pytest.fixture
def run(folder, tmp_path):
    """Each test has its own cache, so that one's tuning does not reach the next."""
    env = {**os.environ, "VIRTUAL_ENV": sys.prefix, "ORTLANE_CACHE_DIR": str(tmp_path)}

    def run(*words):
        done = subprocess.run(
            words, cwd=folder, env=env, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, f"{words}\n{done.stdout}{done.stderr}"
        return done.stdout

    return run


@pytest.mark.parametrize("block", BLOCKS, ids=str)
def test_no_block_is_overlooked(block):
    assert block.excuse or block.language in {"python", "sh", "text", *PROGRAMS}
    if block.excuse and block.language == "python":
        compile(block.code, str(block), "exec")
    for path in re.findall(r"\b(?:tests|bindings)/[\w/.-]*\w", block.excuse or ""):
        assert (ROOT / path).exists()


@pytest.mark.parametrize(
    "page", [p for p in PAGES if python_to_run(p) and p.name not in GUIDES], ids=lambda p: p.name
)
def test_a_page_of_python_runs(page, run):
    printed = run(sys.executable, Path(__file__).with_name("run_page.py"), page, "values.pickle")
    for block in python_to_run(page):
        for promised in re.findall(r"(?m)^print\(.*  # (\[.*\])$", block.code):
            assert promised in printed.splitlines()
    if page.name == "README.md":
        assert printed.startswith("[0.5 0.5 0.5 0.5 0.5]\ndevice")


@pytest.mark.parametrize("block", checked("sh"), ids=str)
def test_commands_run(block, run):
    for line in filter(None, block.code.splitlines()):
        program, command, *words = shlex.split(line, comments=True)
        assert program == "ortlane", "Say why it is not run: see docs/contributing.md."
        run(os.environ["ORTLANE_CLI"], command, *words, *BRIEFLY.get(command, []))


def is_excerpt(code, program):
    """Whether its lines are there in order, with others only at `...` or an empty line."""
    parts = re.split(r"\n(?:(?:\.\.\.)?\n)+", re.sub(r"(?m)^ +", "", code).strip())
    pattern = r"$.*?^".join(map(re.escape, parts))
    return bool(re.search(f"(?ms)^{pattern}$", re.sub(r"(?m)^ +", "", program)))


@pytest.mark.parametrize("block", checked(*PROGRAMS), ids=str)
def test_a_block_is_part_of_a_program(block):
    files = [file for pattern in PROGRAMS[block.language] for file in ROOT.glob(pattern)]
    assert any(is_excerpt(block.code, file.read_text()) for file in files), PROGRAMS[block.language]


@pytest.mark.parametrize("block", [block for block in BLOCKS if block.source], ids=str)
def test_a_python_excerpt_is_part_of_its_program(block):
    assert is_excerpt(block.code, (ROOT / block.source).read_text())


def test_an_excerpt_may_skip_lines_but_not_change_them():
    program = "a();\n  b();\n  c();\nd();\n"
    assert is_excerpt("b();\nc();\n", program)
    assert is_excerpt("a();\n...\nc();\n\nd();\n", program)
    for wrong in ("a();\nc();\n", "c();\n\na();\n", "b(1);\n", "();\n"):
        assert not is_excerpt(wrong, program)
