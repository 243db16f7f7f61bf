"""What the manual points to or quotes exists."""

import inspect
import re

import ortlane
import pytest
from manual import PAGES, ROOT, prose


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    readme, *pages = PAGES
    assert set(pages) <= {ROOT / path for path, _ in links(readme)}


def test_every_option_is_described():
    rows = re.findall(r"(?m)^\|(.*?)\|", prose(ROOT / "docs/options.md").split("\n## ")[0])
    keywords = {*inspect.signature(ortlane.Model).parameters, "wires"} - {"source"}
    assert set(re.findall(r"`(\w+)`", "".join(rows))) == keywords


def test_troubleshooting_quotes_messages_that_the_library_has():
    sources = "".join(file.read_text() for file in ROOT.glob("src/**/*.cpp"))
    messages = re.sub(r'"\s+"', "", sources)  # Joins the lines of a literal.
    quotes = re.findall(r"(?m)^\| `(.*?)` \|", prose(ROOT / "docs/troubleshooting.md"))
    assert quotes
    assert [quote for quote in quotes if quote.replace("...", "{}") not in messages] == []
