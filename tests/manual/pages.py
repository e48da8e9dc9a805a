"""Reads the README and the pages of docs/."""

import re

from markdown_it import MarkdownIt

from tests.corpora import ROOT

PAGES = ["README.md", *sorted(path.relative_to(ROOT).as_posix() for path in (ROOT / "docs").rglob("*.md"))]


def _blocks(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def _spans(page):
    return [span for block in _blocks(page) for span in block.children or ()]


def examples(page):
    """Each block of commands or of Python, in order, as ("sh" or "python", its code)."""
    found = []
    for block in _blocks(page):
        if block.type not in ("fence", "code_block"):
            continue
        if typed := re.findall(r"^\$ ((?:.*\\\n)*.*)", block.content, re.MULTILINE):
            found.append(("sh", "\n".join(typed)))
        elif block.info in ("sh", "python"):
            found.append((block.info, block.content))
        elif re.search(r"^(lockstep|python|make) ", block.content, re.MULTILINE):
            found.append(("sh", block.content))
    return found


def inline_code(page):
    return [span.content for span in _spans(page) if span.type == "code_inline"]


def links(page):
    """The targets of links and pictures, other than those on the web."""
    targets = (span.attrs.get("href") or span.attrs.get("src") for span in _spans(page))
    return [target for target in targets if target and "://" not in target]


def anchors(page):
    """The headings, as GitHub names them in a link."""
    blocks = _blocks(page)
    titles = (blocks[number + 1].content for number, block in enumerate(blocks) if block.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
