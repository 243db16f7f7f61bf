"""Writes the C++, Python, Java and Rust forms of the options and reports in schema/.

Usage: codegen.py [--check]. With --check it writes nothing, and fails if a file is stale.

A language's module returns text by target. "PATH" is a whole file. "PATH#NAME" is the part of a
file between the comments "BEGIN generated NAME" and "END generated NAME".
"""

import re
import subprocess
import sys
from pathlib import Path

import for_cpp
import for_java
import for_python
import for_rust
from schema import read_schema

ROOT = Path(__file__).resolve().parents[2]
BANNER = "Generated from schema/ by `make generate`. Do not edit."
TOOLS = Path(sys.executable).parent


def generated_files(root: Path) -> dict[Path, str]:
    """What each file that is generated, whole or in part, should hold."""
    schema = read_schema(root / "schema")
    files: dict[Path, str] = {}
    for language in (for_cpp, for_python, for_java, for_rust):
        for target, text in language.generate(schema).items():
            name, _, part = target.partition("#")
            path = root / name
            if part:
                files[path] = with_part(files.get(path) or path.read_text(), part, text)
            else:
                files[path] = f"{'#' if path.suffix == '.py' else '//'} {BANNER}\n\n{text}"
    return {path: formatted(path.relative_to(root), text) for path, text in files.items()}


def with_part(whole: str, part: str, text: str) -> str:
    between = rf"(BEGIN generated {part}\b[^\n]*\n).*?(^[^\n]*END generated {part}\b)"
    whole, count = re.subn(between, lambda at: at[1] + text + at[2], whole, flags=re.S | re.M)
    if count != 1:
        raise ValueError(f'The part "{part}" must be marked once, not {count} times.')
    return whole


def formatted(path: Path, text: str) -> str:
    """Java and Rust are written in their final form, so that this needs neither toolchain."""
    if path.suffix == ".py":
        command = [f"{TOOLS}/ruff", "format", f"--stdin-filename={path}"]
    elif path.suffix in (".h", ".cpp"):
        command = [f"{TOOLS}/clang-format", f"--assume-filename={path}"]
    else:
        return text
    return subprocess.check_output(command, input=text, text=True, cwd=ROOT)


def stale_files(root: Path) -> dict[Path, str | None]:
    """The new text of each stale file, or None for a Java record that is no longer declared."""
    wanted = generated_files(root)
    stale: dict[Path, str | None] = {
        path: text for path, text in wanted.items() if not path.exists() or path.read_text() != text
    }
    for path in (root / for_java.PACKAGE).glob("*.java"):
        if path not in wanted and path.read_text().startswith(f"// {BANNER}"):
            stale[path] = None
    return stale


def main() -> None:
    if sys.argv[1:] not in ([], ["--check"]):
        sys.exit(__doc__)
    stale = stale_files(ROOT)
    names = "\n".join(str(path.relative_to(ROOT)) for path in stale)
    if stale and sys.argv[1:]:
        sys.exit(f"Run `make generate`. These files do not match schema/:\n{names}")
    for path, text in stale.items():
        if text is None:
            path.unlink()
        else:
            path.write_text(text)
    print(names or "The generated files are current.")


if __name__ == "__main__":
    main()
