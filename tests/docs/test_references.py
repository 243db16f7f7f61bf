"""What the manual points to or quotes exists."""

import inspect
import re
import subprocess

import ortlane
import pytest
from manual import PAGES, ROOT, prose


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs git to list the sources")
def test_the_pages_that_sources_name_exist():
    search = ["git", "grep", "-h", "-o", "-I", "-E", r"docs/[a-z-]+\.md"]
    named = set(subprocess.check_output(search, cwd=ROOT, text=True).split())
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page():
    readme, *pages = PAGES
    assert set(pages) <= {ROOT / path for path, _ in links(readme)}


def test_every_option_is_described():
    for_a_model = prose(ROOT / "docs/options.md").split("\n## ")[1]
    rows = re.findall(r"(?m)^\|(.*?)\|", for_a_model)
    keywords = {*inspect.signature(ortlane.Model).parameters, "wires"} - {"source"}
    assert set(re.findall(r"`(\w+)`", "".join(rows))) == keywords


def test_troubleshooting_quotes_messages_that_the_library_has():
    sources = "".join(file.read_text() for file in ROOT.glob("src/**/*.cpp"))
    messages = re.sub(r'"\s+"', "", sources)  # Joins the lines of a literal.
    quotes = re.findall(r"(?m)^\| `(.*?)` \|", prose(ROOT / "docs/troubleshooting.md"))
    assert quotes
    assert [quote for quote in quotes if quote.replace("...", "{}") not in messages] == []
