"""HTML pages and fragments, which are only documents. Tags are written as they were read."""

import collections
import html
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from data_gen.formats import DocumentFormat, Format, xml_units
from data_gen.formats.tags import name_of, with_attribute
from data_gen.text.passages import Rewriter, is_border
from data_gen.text.segment import Code, Kind, Part


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_VOID = _names("area base br col embed hr img input link meta param source track wbr")
_NOT_PROSE = _names("script style pre code kbd samp var tt textarea svg math xmp iframe noembed noframes plaintext")
_INLINE = _names(
    """a abbr acronym b bdi bdo big br cite code data del dfn em font i img input ins kbd mark math nobr q ruby s samp
    small span strike strong sub sup svg time tt u var wbr"""
)
_TEXT_ATTRIBUTES = _names("alt title placeholder aria-label")
_CHARSET = re.compile(r"""(<meta\b[^<>]*?\bcharset\s*=\s*["']?)([\w.:-]+)""", re.IGNORECASE)
_REFERENCE = re.compile(r"(&(?:#\d+|#[xX][0-9a-fA-F]+|\w+);)")
_IN_WORDS = "<>\"'‘’“”„«»\xad"
# What follows <noscript>, or XHTML's <script/> and the like, would be raw text, so the parser is shown a <link>.
_NOT_RAW = re.compile(r"(?<=<)(?:noscript|(?:script|style|title|textarea|iframe)(?=(?:\s[^<>]*)?/>))", re.IGNORECASE)
_LAST_TAG = "<x \"'>"  # Put after the page. It ends the last text, and whatever never ends swallows it.


class _Scope(NamedTuple):
    translate: bool = True
    prose: bool = True  # False within script, code and the like, whatever the attributes say.


def _declared_encoding(head: bytes) -> str | None:
    if not (found := _CHARSET.search(head.decode("latin-1"))):
        return xml_units.declared_encoding(head)
    # Browsers read these as cp1252, and pages rely on that for quotation marks.
    return "cp1252" if found[2].lower() in ("iso-8859-1", "latin1", "ascii", "us-ascii") else found[2]


def _rewrite(text: str, rewriter: Rewriter) -> str:
    groups = itertools.groupby(_parts(xml_units.declaring_utf8(text), rewriter), is_border)
    return "".join(rewriter.translate(_links_apart(list(group)), escaped=True) for _, group in groups)


def _tokens(text: str, rewriter: Rewriter) -> list[tuple[int, int, Any, Any]]:
    """Each tag, comment and declaration: its start, its end, its token, and the element that it opens, if any."""
    import turbohtml  # Slow to import.

    if found := re.search(r"&#\d{100}", text):  # Python cannot convert a far longer one.
        raise rewriter.error(text.count("\n", 0, found.start()) + 1, "this number is no character. Write & as &amp;.")
    page = _NOT_RAW.sub(lambda name: "link".ljust(len(name[0])), text)
    if re.search(r"(?i)<(html|head|body)\b", page):
        tree: turbohtml.Node = turbohtml.parse(page)
    else:  # A template may hold any fragment, even cells without their table.
        tree = turbohtml.parse_fragment(page, "template")
    elements = {(each.source_line, each.source_col): each for each in tree.iter_elements()}
    lines, tokens = [0, *(found.end() for found in re.finditer("\n", page))], []
    for token in turbohtml.tokenize(page + _LAST_TAG, capture_source=True):
        if token.source:
            start = lines[token.line - 1] + token.col
            tokens.append((start, start + len(token.source), token, elements.get((token.line, token.col))))
    start, _, last, _ = tokens[-1]
    if start < len(text):
        what = f"<{last.tag:.30}>" if last.tag else "a comment"
        raise rewriter.error(last.line, f"{what} starts here and never ends. Close it, or write < as &lt;.")
    return tokens


def _parts(text: str, rewriter: Rewriter) -> Iterator[Part]:
    """The tree says what each element lies in, so end tags may be missing wherever HTML allows it."""
    within: dict[Any, _Scope] = {}
    opened = collections.defaultdict[str, list[tuple[_Scope, _Scope]]](list)
    scope, position = _Scope(), 0
    for start, end, token, element in _tokens(text, rewriter):
        if between := text[position:start]:
            yield from _text(between) if all(scope) else [Code(between, Kind.PLACEHOLDER)]
        if start == len(text):
            return
        markup, position, own = text[start:end], end, scope
        name, kind = name_of(markup).lower() if token.tag else "", Kind.TAG
        if token.type.name == "START_TAG":
            if element is not None:
                scope = next((within[each] for each in element.ancestors if each in within), _Scope())
            attributes = dict(token.attrs)
            own = _entered(name, attributes, scope, rewriter)
            markup = _start_tag(name, attributes, markup, scope.prose and own.translate, rewriter)
            if not token.self_closing and name not in _VOID:
                opened[name].append((own, scope))
                kind, scope, within[element] = Kind.OPEN, own, own
        elif opened[name]:
            kind, (own, scope) = Kind.CLOSE, opened[name].pop()
        if name and name not in _INLINE and "-" not in name:
            kind = Kind.BORDER
        elif not all(own) or name == "input":
            kind = Kind.PLACEHOLDER
        elif name == "br" and not text[end : end + 200].lstrip()[:1].islower():
            kind = Kind.BORDER
        elif name == "br" and text[end].islower():  # Nothing else keeps the two words apart.
            kind = Kind.SPACE
        yield Code(markup, kind, name if kind in (Kind.OPEN, Kind.CLOSE) else "")


def _entered(name: str, attributes: dict[str, str], outside: _Scope, rewriter: Rewriter) -> _Scope:
    attribute, translate = attributes.get, outside.translate
    if language := attribute("lang") or attribute("xml:lang"):
        if name != "html":
            translate &= rewriter.is_source(language)
        elif not rewriter.is_source(language):
            rewriter.warnings.append(f"it says lang={language}, and was translated as {rewriter.direction.source}.")
    translate = {"yes": True, "": True, "no": False}.get(attribute("translate", "inherit").lower(), translate)
    translate &= "notranslate" not in attribute("class", "").split()
    return _Scope(translate, outside.prose and name not in _NOT_PROSE)


def _start_tag(name: str, attributes: dict[str, str], tag: str, translate: bool, rewriter: Rewriter) -> str:
    if name == "meta":
        tag = _CHARSET.sub(lambda found: found[0] if found[2].lower() == "utf-8" else f"{found[1]}utf-8", tag)
    if not translate or name in ("link", "style", "script"):
        return tag
    describes = name == "meta" and attributes.get("name", "").lower() == "description"
    for key, value in ({"lang": ""} | attributes if name == "html" else attributes).items():
        if key in ("lang", "xml:lang"):
            tag = with_attribute(tag, key, rewriter.direction.target.tag)
        elif key in _TEXT_ATTRIBUTES or (describes and key == "content"):
            translation = rewriter.translate([value])
            tag = tag if translation == value else with_attribute(tag, key, translation)
    return tag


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


FORMAT = Format(
    "HTML",
    document=DocumentFormat("html", (".html", ".htm", ".xhtml"), _rewrite, _declared_encoding),
)
