"""What is public in the two crates, from the pages that `cargo doc` has written."""

import html
import re

# Whether a type has these traits is a promise. The compiler's other automatic ones are left out.
AUTOMATIC = re.compile(r"impl.*\b(Send|Sync) for")


def crates(root):
    for crate in ("ortlane", "ortlane_sys"):
        folder = root / "build/rust/target/doc" / crate
        for page in re.findall(
            r'<li><a href="(\w+\.\w+\.html)"', (folder / "all.html").read_text()
        ):
            kind, name, _ = page.split(".")
            for line in declarations(kind, (folder / page).read_text()):
                yield f"{crate}::{name}: {line}"


def declarations(kind, page):
    if kind in ("fn", "constant", "type"):
        text = plain(re.search(r'class="rust item-decl"><code>(.*?)</code>', page, re.S)[1])
        yield text.partition(" = ")[0] if kind == "constant" else text  # c.txt has the values.
        return
    yield kind
    page = page.partition('id="blanket-implementations"')[0]
    page, _, automatic = page.partition('id="synthetic-implementations"')
    page, _, traits = page.partition('id="trait-implementations"')
    page = re.split(r'id="(?:deref-methods|foreign-impls|implementors)', page)[0]
    yield from map(plain, re.findall(r'id="structfield\..*?<code>(.*?)</code>', page, re.S))
    yield from (line for line in headers(page) if not line.startswith("impl"))
    implemented = (line for line in headers(traits) if line.startswith("impl"))
    yield from (line for line in implemented if "StructuralPartialEq" not in line)
    yield from (line for line in headers(automatic) if AUTOMATIC.match(line) and "!" not in line)


def headers(page):
    return map(plain, re.findall(r'class="code-header">(.*?)</h[34]>', page, re.S))


def plain(markup):
    """On one line, and without the names of parameters, which callers never write."""
    text = " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup.replace("<div", " <div"))).split())
    text = text.replace("( ", "(").replace(", )", ")").replace(" ⓘ", "").rstrip(",;")
    return re.sub(r"(\(|, )[a-z_0-9]+: ", r"\1", text)
