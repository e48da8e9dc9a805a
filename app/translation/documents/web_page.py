"""HTML pages and fragments. The parser only says where each tag is, and tags are written as they were read."""

import html
import itertools
import re
from collections.abc import Iterator
from html.parser import HTMLParser
from typing import NamedTuple

from app.translation.documents.tags import change_attributes, declaring_utf8, with_attribute, xml_encoding
from data_gen.text.passages import Broken, Rewriter, is_border
from data_gen.text.segment import Code, Kind, Part


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_VOID = _names("area base br col embed hr img input link meta param source track wbr")
_NOT_PROSE = _names("script style pre code kbd samp var tt textarea svg math xmp")
_INLINE = _names(
    """a abbr acronym b bdi bdo big cite code data del dfn em font i img input ins kbd mark math nobr q ruby s samp
    small span strike strong sub sup svg time tt u var wbr"""
)
_ENDS_PARAGRAPH = _names(
    """address article aside blockquote dd details div dl dt fieldset figure footer form h1 h2 h3 h4 h5 h6 header hr li
    main nav ol p pre section table td th tr ul"""
)
# Elements that need no end tag, and the start tags that end them.
_ENDED_BY = {
    "p": _ENDS_PARAGRAPH,
    "li": _names("li"),
    "option": _names("option optgroup"),
    "tr": _names("tr tbody tfoot"),
    "head": _names("body"),
    **dict.fromkeys(("dt", "dd"), _names("dt dd")),
    **dict.fromkeys(("td", "th"), _names("td th tr tbody tfoot")),
    **dict.fromkeys(("thead", "tbody"), _names("tbody tfoot")),
}
_TEXT_ATTRIBUTES = _names("alt title placeholder aria-label")
_CHARSET = re.compile(r"""(<meta\b[^<>]*?\bcharset\s*=\s*["']?)([\w.:-]+)""", re.IGNORECASE)
_REFERENCE = re.compile(r"(&(?:#\d+|#[xX][0-9a-fA-F]+|\w+);)")
_IN_WORDS = "<>\"'‘’“”„«»\xad"


class _Token(NamedTuple):
    kind: str  # start, empty (written as <tag/>), end, text or other.
    line: int
    column: int
    name: str
    attributes: dict[str, str]


class _Open(NamedTuple):
    name: str
    translate: bool
    prose: bool  # False within script, code and the like, whatever the attributes say.


class _Tokens(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[_Token] = []

    def _add(self, kind: str, name: str = "", attributes: list[tuple[str, str | None]] | None = None) -> None:
        self.found.append(_Token(kind, *self.getpos(), name, {key: value or "" for key, value in attributes or ()}))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add("start", tag, attrs)

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add("empty", tag, attrs)

    def handle_endtag(self, tag: str) -> None:
        self._add("end", tag)

    def handle_data(self, data: str) -> None:
        self._add("text")

    def handle_comment(self, data: str) -> None:
        self._add("other")

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]


def declared_encoding(head: str) -> str | None:
    if not (found := _CHARSET.search(head)):
        return xml_encoding(head)
    # Browsers read these as cp1252, and pages rely on that for quotation marks.
    return "cp1252" if found[2].lower() in ("iso-8859-1", "latin1", "ascii", "us-ascii") else found[2]


def rewrite(text: str, rewriter: Rewriter) -> str:
    parts = list(_parts(declaring_utf8(text), rewriter))
    groups = itertools.groupby(parts, is_border)
    return "".join(rewriter.translate(_links_apart(list(group)), escaped=True) for _, group in groups)


def _tokens(text: str) -> Iterator[tuple[_Token, str, str]]:
    """Each token, as it is written, and the text that follows it, if any does."""
    parser = _Tokens()
    try:
        parser.feed(text)
        if parser.cdata_elem or re.match("<[a-zA-Z/!?]", parser.rawdata):
            what = f"<{parser.cdata_elem}>" if parser.cdata_elem else "a tag or a comment"
            raise Broken(parser.getpos()[0], f"{what} starts here and never ends. Close it, or write < as &lt;.")
        parser.close()
    except (AssertionError, ValueError):  # For `<![` before an unknown word, and a reference of thousands of digits.
        raise Broken(parser.getpos()[0], "this is not valid HTML. Mend it, or write < as &lt;.") from None
    lines = [0, *(found.end() for found in re.finditer("\n", text))]
    starts = [0, *(lines[token.line - 1] + token.column for token in parser.found[1:]), len(text)]
    for token, (start, end) in zip(
        parser.found or [_Token("other", 1, 0, "", {})], itertools.pairwise(starts), strict=True
    ):
        yield token, text[start:end], text[end : end + 200].lstrip()


def _parts(text: str, rewriter: Rewriter) -> Iterator[Part]:
    opened = [_Open("", True, True)]
    for token, markup, following in _tokens(text):
        name, inside = token.name, opened[-1]
        if token.kind in ("start", "empty"):
            while name in _ENDED_BY.get(opened[-1].name, ()):
                opened.pop()
            outside, inside = opened[-1], _entered(token, opened[-1], rewriter)
            markup = _start_tag(token, markup, outside.prose and inside.translate, rewriter)
            if token.kind == "start" and name not in _VOID:
                opened.append(inside)
        elif token.kind == "end" and (depths := [depth for depth, each in enumerate(opened) if each.name == name]):
            del opened[depths[-1] :]
        translate = inside.translate and inside.prose
        if token.kind == "text":
            yield from _text(markup) if translate else [Code(markup, Kind.PLACEHOLDER)]
        elif name == "br" and translate:
            yield Code(markup, Kind.TAG if following[:1].islower() else Kind.BORDER)
        elif name and name not in _INLINE and name != "br" and "-" not in name:
            yield Code(markup, Kind.BORDER)
        elif not translate or name == "input":
            yield Code(markup, Kind.PLACEHOLDER)
        elif token.kind in ("other", "empty") or name in _VOID:
            yield Code(markup, Kind.TAG)
        else:
            yield Code(markup, Kind.OPEN if token.kind == "start" else Kind.CLOSE, name)


def _entered(token: _Token, outside: _Open, rewriter: Rewriter) -> _Open:
    attribute, translate = token.attributes.get, outside.translate
    if language := attribute("lang") or attribute("xml:lang"):
        if token.name != "html":
            translate &= rewriter.is_source(language)
        elif not rewriter.is_source(language):
            rewriter.warnings.append(f"it says lang={language}, and was translated as {rewriter.direction.source}.")
    translate = {"yes": True, "": True, "no": False}.get(attribute("translate", "inherit").lower(), translate)
    translate &= "notranslate" not in attribute("class", "").split()
    return _Open(token.name, translate, outside.prose and token.name not in _NOT_PROSE)


def _start_tag(token: _Token, tag: str, translate: bool, rewriter: Rewriter) -> str:
    if token.name == "meta":
        tag = _CHARSET.sub(lambda found: found[0] if found[2].lower() == "utf-8" else f"{found[1]}utf-8", tag)
    if not translate or token.name in ("link", "style", "script"):
        return tag
    describes = token.name == "meta" and token.attributes.get("name", "").lower() == "description"

    def change(name: str, value: str) -> str:
        if name.lower() in ("lang", "xml:lang"):
            return html.escape(rewriter.direction.target.tag)
        is_text = name.lower() in _TEXT_ATTRIBUTES or (describes and name.lower() == "content")
        return rewriter.translate([value], escaped=True) if is_text else value

    tag = change_attributes(tag, change)
    return with_attribute(tag, "lang", rewriter.direction.target.tag) if token.name == "html" else tag


def _text(markup: str) -> Iterator[Part]:
    """A reference to a letter or a quotation mark is text. One such as &copy; or &nbsp; stays as it is."""
    for place, piece in enumerate(_REFERENCE.split(markup)):
        meant = html.unescape(piece)
        if place % 2 == 0 or meant.isalpha() or meant in _IN_WORDS:
            yield piece
        else:
            yield Code(piece, Kind.SPACE if meant.isspace() else Kind.SYMBOL)


def _links_apart(parts: list[Part]) -> list[Part]:
    """Links with no words between them, as in a menu, are not one sentence."""
    depth = 0
    for part in parts:
        if isinstance(part, Code) and part.pair == "a":
            depth += 1 if part.kind is Kind.OPEN else -1
        elif isinstance(part, str) and depth <= 0 and any(map(str.isalpha, part)):
            return parts
    return [Code(part.markup, Kind.BORDER) if isinstance(part, Code) and part.pair == "a" else part for part in parts]
