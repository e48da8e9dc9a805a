"""Markdown: CommonMark with GitHub's extensions. The library tells where each text lies. The rest keeps its bytes."""

import collections
import dataclasses
import html
import itertools
import re
import urllib.parse
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from data_gen.base.errors import UserError
from data_gen.formats import DocumentFormat, Format, Unit, html_tree, templates, web_page
from data_gen.formats.file import File
from data_gen.formats.html_tree import Piece, Tag
from data_gen.text.lines import UNDECODABLE
from data_gen.text.passages import Outcome, Rewriter
from data_gen.text.segment import SLOT, Code, Kind, Part, Segment

_SUFFIXES = (".md", ".markdown")
_MOST_BYTES = 4 << 20
_MOST_MARKS = 500_000
_EXTENSIONS = "TABLES FOOTNOTES STRIKETHROUGH TASKLISTS HEADING_ATTRIBUTES MATH GFM DEFINITION_LIST WIKILINKS"
# The names of HTML, so that a row of links or badges is no sentence here either.
_PAIRS = {"Emphasis": "em", "Strong": "strong", "Strikethrough": "del", "Link": "a", "Image": "a"}
_WORDS = ("Code", "InlineMath", "DisplayMath", "FootnoteReference")
_INLINE = {*_PAIRS, *_WORDS, "Text", "InlineHtml", "SoftBreak", "HardBreak"}
_READ = ("Text", "Code", "InlineMath", "DisplayMath", "Html", "SoftBreak", "HardBreak")
# The lines and braces that MkDocs, Docusaurus, MyST and Jekyll add to the syntax.
_DIRECTIVE = re.compile(r"""(?m)^[ \t]*(?::::|--8<--|\[TOC\]|\(\S+\)=$).*""")
# MkDocs's admonitions and tabs: the indent, what comes before the title, the title, and the rest.
_ADMONITION = re.compile(r"""(?m)^([ \t]*)((?:!!!(?: |\w)|\?\?\?\+? |===[!+]* (?="))[^"\n]*)(?:"(.*)")?(.*)""")
_ADMONITION_TITLE = "Item/Heading1"
_ATTRIBUTES = re.compile(r"(\{:[^{}\n]*\})")
_ROLE = re.compile(r"\{[\w:-]+\}$")  # Part of the code that follows it.
_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])|&#?\w{1,32};")
_SPECIAL = re.compile(rf"[\\`*\[\]<>|~$&#{{]|(?<![^\W_])_|_(?![^\W_])|!(?={SLOT})|(?<![^{SLOT}])([-+:=]|\d+[.)](?!\S))")
_TITLE = re.compile(r'(?<=\s")[^"\\\n]+(?="\s*\)$)')


class _Event(NamedTuple):
    name: str  # As the library calls it: Text, Heading, Link.
    side: str  # Start, End, or nothing.
    detail: Any
    start: int
    end: int


class _Prose(str):
    """Text as Markdown spells it, where other text is in a block of HTML."""

    __slots__ = ()


def _events(text: str, **settings: Any) -> Iterator[_Event]:
    """With places that count characters."""
    import pyromark

    options = pyromark.Options(sum(pyromark.Options[f"ENABLE_{name}"] for name in _EXTENSIONS.split()))
    places: Any = range(len(text) + 1)
    if not text.isascii():
        places = [0, *itertools.accumulate(byte & 0xC0 != 0x80 for byte in text.encode())]
    event: Any
    for event, span in pyromark.events_with_range(text, options=options, **settings):
        side = ""
        while True:
            name, detail = (event, None) if isinstance(event, str) else next(iter(event.items()))
            if name not in ("Start", "End"):
                break
            side, event = name, detail
        yield _Event(name, side, detail, places[span["start"]], places[span["end"]])


def _masked(tag: re.Match[str]) -> str:
    """What reaches out of a piece of code is no tag of a template."""
    return tag[0] if "`" in tag[0] or (tag[0].startswith("<") and "\n\n" in tag[0]) else templates.masked(tag[0])


def _as_item(line: re.Match[str]) -> str:
    """CommonMark takes the text under an admonition for code, so it is shown an item of a list with a heading."""
    indent, lead, title, _ = line.groups("")
    return f"{indent}{'-  #':{len(lead) + bool(title)}}{title}".ljust(len(line[0]))


def _pieces(text: str, spelt_out: dict[str, str]) -> Iterator[Piece]:
    """Together they are the text, except that [a link] named by its text gets a label. `spelt_out` can undo that."""
    shown = _ADMONITION.sub(_as_item, templates.TAG.sub(_masked, text))
    directives = {place for found in _DIRECTIVE.finditer(shown) for place in range(*found.span())}
    events, position, opened = list(_with_backslashes(_events(shown), text)), 0, []
    for (name, side, detail, start, end), following in zip(events, events[1:] + events[-1:], strict=True):
        if name not in _INLINE and (side != "Start" or name not in ("CodeBlock", "HtmlBlock")):
            yield Tag("", "p", {})  # It ends the sentence, and any inline element of HTML that is still open.
            continue
        if end <= position:  # It lies within what was taken whole.
            continue
        if side != "End" and start > position and not (name == "Code" and _ROLE.match(text, position, start)):
            yield Code(text[position:start], Kind.BORDER)
            position = start
        kind = detail["link_type"] if side == "Start" and name in ("Link", "Image") else ""
        if name == "CodeBlock" or (side != "End" and start in directives):
            yield Code(text[position:end], Kind.BORDER)
        elif name == "HtmlBlock":
            yield from _html_block(text[position:end], shown[position:end])
        elif name in _WORDS or kind in ("Autolink", "Email") or isinstance(kind, dict):
            yield Code(text[position:end], Kind.TAG if name == "FootnoteReference" else Kind.PLACEHOLDER)
        elif name == "Text":
            role = _ROLE.search(text, position, end) if following.name == "Code" else None
            end = role.start() if role else end
            for place, piece in enumerate(_ATTRIBUTES.split(text[position:end])):
                parts = [Code(piece, Kind.TAG)] if place % 2 else html_tree.text_parts(piece)
                yield from (_Prose(part) if isinstance(part, str) else part for part in parts)
        elif name == "InlineHtml":
            yield _inline_html(text[position:end], shown[position:end], text[end : following.end])
        elif not side:  # A line break, with the indent or the > of the next line.
            end = max(end, following.start)
            yield Code(text[position:end], Kind.WRAP if name == "SoftBreak" else Kind.BORDER)
        elif side == "Start":
            end = start + 1 if following.side == "End" else following.start
            opened.append((kind, detail))
            yield Code(text[position:end], Kind.OPEN, _PAIRS[name])
        else:
            (kind, link), label = opened.pop(), text[start:end].lstrip("!")
            markup, end = text[position:end], end + 2 * (kind == "Collapsed" and text.startswith("[]", end))
            if kind in ("Shortcut", "Collapsed"):
                markup += (named := f"[{link['id']}]" if "\n" in label else label)
                spelt_out[label + named] = text[start:end].lstrip("!")
            yield Code(markup, Kind.CLOSE, _PAIRS[name])
        position = end
    yield Code(text[position:], Kind.BORDER)


def _with_backslashes(events: Iterator[_Event], text: str) -> Iterator[_Event]:
    """The library gives the backslash of an escape to no event."""
    taken = 0
    for event in events:
        is_escaped = event.name == "Text" and event.start > taken and text[event.start - 1] == "\\"
        yield event._replace(start=event.start - 1) if is_escaped else event
        taken = taken if event.side else event.end


def _html_block(text: str, shown: str) -> Iterator[Piece]:
    """Its lines keep their indents, and the > of a quotation."""
    for piece in html_tree.pieces(text, shown):
        if isinstance(piece, str):
            for place, each in enumerate(re.split(r"(\n[ \t>]*)", piece)):
                yield Code(each, Kind.WRAP) if place % 2 else each
        else:  # A blank line ends the block, even within a tag.
            yield Code(piece.markup, Kind.BORDER) if isinstance(piece, Tag) and piece.is_cut else piece


def _inline_html(text: str, shown: str, following: str) -> Piece:
    tag = next(html_tree.pieces(text, shown))
    if not isinstance(tag, Tag) or tag.is_cut or tag.name in html_tree.RAW_TEXT:  # As in: set the <title> first.
        return Code(text, Kind.PLACEHOLDER)
    return dataclasses.replace(tag, text=following)


def _rewrite(text: str, rewriter: Rewriter) -> str:
    import pyromark

    if sum(map(text.count, "\n*_`[<|")) > _MOST_MARKS:
        raise rewriter.error(1, f"the file has over {_MOST_MARKS:,} lines and marks, which is the limit. Split it.")
    html_tree.refuse_long_numbers(text, 1, rewriter)
    settings = templates.front_matter(text, rewriter)
    text, spelt_out, written = text[len(settings) :], dict[str, str](), []
    labels = set(map(str.casefold, pyromark.reference_definitions(_ADMONITION.sub(_as_item, text))))
    pieces = list(_pieces(text, spelt_out))
    for line, parts in web_page.passages(lambda: pieces, settings.count("\n") + 1, rewriter, is_fragment=True):
        parts = [_with_title(part, line, rewriter) for part in parts]
        if any(isinstance(part, _Prose) for part in parts):
            outcome = _translated(parts, labels, rewriter)
            for remark in outcome.remarks:
                rewriter.warn(line, remark)
            written.append(outcome.text or _joined(parts))
        else:
            written.append(rewriter.translate(parts, line, escaped=True))
    output = re.sub(r"\[[^\[\]]+\]\[[^\[\]]+\]", lambda found: spelt_out.get(found[0], found[0]), "".join(written))
    return settings + (output if output == text else _with_anchors(text, output))


def _joined(parts: list[Part]) -> str:
    return str(Segment.of(parts))


def _with_title(part: Part, line: int, rewriter: Rewriter) -> Part:
    if not isinstance(part, Code) or not part.markup.startswith("]("):
        return part
    translate = rewriter.translate
    markup = _TITLE.sub(lambda found: translate([found[0]], line, escaped=True, escape=_in_title), part.markup)
    return dataclasses.replace(part, markup=markup)


def _in_title(text: str) -> str:
    return re.sub(r'["\\|]', r"\\\g<0>", text)


def _translated(parts: list[Part], labels: set[str], rewriter: Rewriter) -> Outcome[str]:
    """A translation must parse to the same markup as its source. It gets no more escapes than that takes."""
    prose = "".join(part for part in parts if isinstance(part, str))
    spellings = {mark: f"\\{mark}" for mark in "[]|*`<\\" if mark not in prose}
    spellings |= {meant: each[0] for each in _ESCAPE.finditer(prose) if (meant := _meant(each)).isascii()}
    table = {ord(meant): spelling for meant, spelling in spellings.items() if len(meant) == 1}
    tries: list[tuple[list[Part], Callable[[str], str]]] = [
        (parts, lambda text: text.translate(table)),
        (parts, _escaped),
        (_emphasis_as_html(parts), _escaped),
    ]
    wraps = {part.markup for part in parts if isinstance(part, Code) and part.kind is Kind.WRAP}
    for source, escape in tries:
        plain = [_ESCAPE.sub(_meant, part) if isinstance(part, str) else part for part in source]
        outcome = rewriter.attempt(plain, escape=escape)
        if outcome.text is None or str(outcome.text) == _joined(plain):
            return outcome.with_text(_joined(parts))
        before, after = _joined(source), str(outcome.text)
        for wrap in sorted(wraps, key=len, reverse=True):
            before, after = before.replace(wrap, " "), after.replace(wrap, "\n")
        # In a heading or a cell, what would begin another block is text.
        lead = "" if [each.name for each in itertools.islice(_events(before), 1)] == ["Paragraph"] else "a "
        if _markup_of(lead + before, labels) == _markup_of(lead + after, labels):
            return outcome.with_text(str(outcome.text))
    return Outcome.refused("the translation would have changed the markup")


def _meant(escape: re.Match[str]) -> str:
    return escape[1] or html.unescape(escape[0])


def _escaped(text: str) -> str:
    return _SPECIAL.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", text)


def _emphasis_as_html(parts: list[Part]) -> list[Part]:
    """For where stars do not count, as between Chinese punctuation and a letter, or _ within a word."""
    marks = {
        at: part for at, part in enumerate(parts) if isinstance(part, Code) and part.pair and part.markup[0] in "*_~"
    }
    if 2 * sum(code.kind is Kind.OPEN for code in marks.values()) != len(marks):
        return parts
    tags = {
        at: Code(f"<{code.pair}>" if code.kind is Kind.OPEN else f"</{code.pair}>", code.kind, code.pair)
        for at, code in marks.items()
    }
    return [tags.get(at, part) for at, part in enumerate(parts)]


def _markup_of(text: str, labels: set[str]) -> collections.Counter[str]:
    events = _events(
        text, broken_link_callback=lambda link: ("", "") if link["reference"].casefold() in labels else None
    )
    return collections.Counter(event.name for event in events if event.name not in ("Text", "SoftBreak"))


class _Block(NamedTuple):
    start: int
    kind: str  # With those that it lies in: List/Item/Heading2.
    text: str  # Without its markup.


def _blocks(text: str) -> Iterator[_Block]:
    import turbohtml

    within: list[str] = []
    for is_inline, group in itertools.groupby(
        _with_backslashes(_events(_ADMONITION.sub(_as_item, text)), text),
        lambda event: event.name in _INLINE | {"Html"},
    ):
        events = list(group)
        if is_inline:
            plain = "".join(
                " " if each.name.endswith("Break") else each.detail for each in events if each.name in _READ
            )
            plain = turbohtml.parse_fragment(plain).text if events[0].name == "Html" else plain
            if plain.strip():
                yield _Block(events[0].start, "/".join(filter("Paragraph".__ne__, within)), " ".join(plain.split()))
        for name, side, detail, *_ in () if is_inline else events:
            if side == "Start":
                within.append(name + detail["level"][1:] if name == "Heading" else name)
            elif side:
                within.pop()


def _with_anchors(source: str, output: str) -> str:
    """A link to #a-heading would break with its translation, so such a heading gets its old name as an anchor."""
    wanted = {urllib.parse.unquote(name).lower() for name in re.findall(r"""[("'\s<]#([^\s)"'>#]+)""", source)}
    wanted -= set(re.findall(r"""(?:\bid=|\bname=|\{ ?#)["']?([\w-]+)""", source))
    before, after = ([each for each in _blocks(text) if "Heading" in each.kind] for text in (source, output))
    seen, pieces, position = collections.Counter[str](), [], 0
    for old, new in zip(before, after, strict=False):
        if old.kind.endswith(_ADMONITION_TITLE):
            continue
        slug = re.sub(r"[^\w -]", "", old.text.lower()).replace(" ", "-")
        name = f"{slug}-{seen[slug]}" if seen[slug] else slug
        seen[slug] += 1
        if name in wanted and old.text != new.text:
            pieces += [output[position : new.start], f'<a id="{name}"></a>']
            position = new.start
    return "".join([*pieces, output[position:]])


def _numbered(file: File) -> list[tuple[int, _Block]]:
    text = "\n".join(file.whole_lines(_MOST_BYTES))
    settings = found[0] if (found := templates.FRONT_MATTER.match(text)) else ""
    # The library takes no half of a character, and the pair that has the mark must still be dropped.
    text, line, position, blocks = "\n" * settings.count("\n") + text[len(settings) :], 1, 0, []
    for block in _blocks(text.replace(UNDECODABLE, templates.FILLER)):
        line, position = line + text.count("\n", position, block.start), block.start
        blocks.append((line, block._replace(text=block.text.replace(templates.FILLER, UNDECODABLE))))
    return blocks


def _align(source: File, target: File) -> list[Unit]:
    sources, targets = _numbered(source), _numbered(target)
    for pair in itertools.zip_longest(sources, targets):
        if not all(pair) or pair[0][1].kind != pair[1][1].kind:
            one, other = (
                f"{file.name}, line {each[0]} has {_named(each[1].kind)}" if each else f"{file.name} has ended"
                for file, each in zip((source, target), pair, strict=True)
            )
            raise UserError(
                f"{one} where {other}. Markdown files are paired by their blocks, so give both the same headings, "
                "paragraphs, items and cells."
            )
    pairs = zip(sources, targets, strict=True)
    return [Unit(line, ("source", "target"), [a.text, b.text]) for (line, a), (_, b) in pairs if "Code" not in a.kind]


def _named(kind: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", kind.rpartition("/")[2] or "Paragraph").lower()
    return f"an {words}" if words.startswith(("item", "html")) else f"a {words}"


FORMAT = Format(
    "Markdown",
    _SUFFIXES,
    align=_align,
    aligned_by="blocks",
    document=DocumentFormat("markdown", _SUFFIXES, _rewrite, most_bytes=_MOST_BYTES),
)
