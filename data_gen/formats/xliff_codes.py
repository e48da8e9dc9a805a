"""XLIFF's inline elements as the codes of a segment. What an element stands for decides its kind."""

import html
import re
from collections.abc import Iterator, Mapping
from typing import Any

from data_gen.formats import catalogue, xml_units
from data_gen.formats.tags import name_of
from data_gen.text.lines import CONTROL
from data_gen.text.segment import Code, Declared, Kind, Part, Segment

_OPENING, _CLOSING = ("bx", "bpt", "sc", "sm"), ("ex", "ept", "ec", "em")
_ANGULAR = re.compile(r"(START|CLOSE)_(\w+?)(_\d+)?")
_ANGULAR_BLOCKS = re.compile(r"BLOCK_\w+|PARAGRAPH|LIST_ITEM|(UN)?ORDERED_LIST|HEADING_LEVEL\d|TABLE\w*")
_NOT_PROSE = re.compile(r"(mat|ion)[-_]icon|code|kbd|samp|tt|var|script|style", re.IGNORECASE)


def escape(text: str) -> str:
    return CONTROL.sub("", html.escape(text, quote=False)).replace("\r", "&#13;")


def plain(content: str) -> str:
    """The text that a reader sees of an element's content."""
    return html.unescape(re.sub(r"<((?:\w+:)?(?:ph|bpt|ept|it))\b[^<>]*(?<!/)>[^<]*</\1>|<[^<>]*>", "", content))


class Reader:
    """Reads the segments of one unit in their order, since a protected span may run over several."""

    def __init__(self, document: bytes, data: Mapping[str, str]) -> None:
        self._document, self._data = document, data
        self._protecting: set[str] = set()
        self._blocks: set[str] = set()  # A closing code need not say what it closes.

    def segment(self, element: xml_units.Node, declared: Declared | None = None) -> Segment:
        found = Segment.of(self._parts(element))
        return Segment(found.text, found.codes, declared or found.declared)

    def _parts(self, parent: Any) -> Iterator[Part]:
        yield self._text(parent.text)
        for child in parent:
            yield from () if xml_units.is_deleted(child) else self._inline(child)
            yield self._text(child.tail)

    def _text(self, text: str | None) -> Part:
        return Code(escape(text), Kind.PLACEHOLDER) if text and self._protecting else text or ""

    def _inline(self, node: xml_units.Node) -> Iterator[Part]:
        name, markup = name_of(node.start_tag), self._document[node.start : node.end].decode()
        half = _ANGULAR.fullmatch(node.get("equivstart") or node.get("id", ""))  # Its paired tags are lone elements.
        pair = half[2] if half else node.get("rid") or node.get("startref") or node.get("id", "")
        original = self._original(node) or (half[2].removeprefix("TAG_") if half else "")
        protected = node.get("translate") == "no" or node.get("mtype") == "protected" or _NOT_PROSE.fullmatch(original)
        is_block = catalogue.BLOCK.fullmatch(original) or (half and _ANGULAR_BLOCKS.fullmatch(half[2]))
        opens = node.tag in _OPENING or (node.tag == "x" and half is not None and half[1] == "START")
        closes = node.tag in _CLOSING or (node.tag == "x" and half is not None and half[1] == "CLOSE")
        if node.tag in ("g", "mrk", "pc") and (node.text or len(node)) and not protected:
            is_border = is_block or node.get("mtype") == "seg"
            yield Code(node.start_tag, Kind.BORDER if is_border else Kind.OPEN, name)
            yield from self._parts(node)
            yield Code(f"</{name}>", Kind.BORDER if is_border else Kind.CLOSE, name)
        elif self._protecting or (opens and protected):
            self._protecting = self._protecting - {pair} if closes else self._protecting | ({pair} if opens else set())
            yield Code(markup, Kind.PLACEHOLDER)
        elif is_block or (closes and pair in self._blocks):
            self._blocks.add(pair)
            yield Code(markup, Kind.BORDER)
        elif opens or closes:
            yield Code(markup, Kind.OPEN if opens else Kind.CLOSE, pair)
        elif node.get("ctype") == "lb" or node.get("subtype") == "xlf:lb" or original.lower() == "br":
            yield Code(markup, Kind.SPACE)
        else:
            is_word = node.tag != "it" and node.get("ctype") != "image" and node.get("type") != "fmt"
            yield Code(markup, Kind.PLACEHOLDER if is_word else Kind.TAG)

    def _original(self, node: xml_units.Node) -> str:
        """The name of the HTML element that a code stands for, if it says so."""
        native = xml_units.native_code(node, self._data)
        found = re.match(r"</?([\w-]+)", native) or re.match(r"(?i)x-(?:html-)?([\w-]+)\Z", node.get("ctype", ""))
        return found[1] if found else ""
