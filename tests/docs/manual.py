"""Reads the README and the pages under docs/."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(
    r"^(?: *<!-- (?:not run: (?P<excuse>\S[^\n]*)|from: (?P<source>\S+)) -->\n)?"
    r" *(?P<fence>```+|~~~+)(?P<language>[^\n]*)\n(?P<code>.*?)^ *(?P=fence)$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    code: str
    excuse: str | None
    source: str | None  # The program that a Python block is an excerpt of.

    def __str__(self):
        return f"{self.page.name}:{self.line}"


def blocks(page):
    text = page.read_text()
    return [
        Block(
            page,
            text.count("\n", 0, found.start("code")) + 1,
            found["language"].strip(),
            textwrap.dedent(found["code"]),
            found["excuse"],
            found["source"],
        )
        for found in FENCE.finditer(text)
    ]


def python_to_run(page):
    return [b for b in blocks(page) if b.language == "python" and not (b.excuse or b.source)]


def prose(page):
    return FENCE.sub("", page.read_text())
