"""Parses XML, as a stream of units or as a whole document. No entity is expanded and nothing is fetched."""

import html.entities
import re
from collections.abc import Collection, Iterator, Mapping
from typing import cast
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from data_gen.base.errors import UserError
from data_gen.formats.file import File
from data_gen.text.lines import MAX_LINE_CHARACTERS, UNDECODABLE

# XML forbids these, yet translation tools write them, bare or as character references.
_FORBIDDEN = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#(?:x0{0,4}(1?[0-9a-fA-F])|0{0,4}([12]?[0-9]|3[01]));"
)
_MARK = "\ufdd0"  # A noncharacter, to carry UNDECODABLE through the parser.
_MOST_DEPTH = 100
# WMT's SGML and web pages are no XML, so the root is not found by the parser.
_ROOT = re.compile(
    r"((?:<\?.*?\?>\s*|<!--.*?-->\s*|<!DOCTYPE[^\[>]*(?:\[.*?\]\s*)?>\s*)*+)<(?:\w+:)?([\w-]+)", re.I | re.S
)
_DECLARED = re.compile(r"""\A(\s*<\?xml[^>]*encoding\s*=\s*["'])([\w.-]+)""")
_TAG = re.compile(rb"""<(?:"[^"]*"|'[^']*'|[^'">])*>""")
_MARKUP_SUFFIXES = (".tmx", ".xml", ".html", ".htm", ".sgm", ".sgml")

# The inline elements of TMX, XLIFF and TBX that hold the original document's codes, not text.
_PAIRED_CODES = {"bpt", "ept", "it", "ut", "bx", "ex", "sc", "ec"}
_LONE_CODES = {"ph", "x"}
_MEMOQ_CODE = re.compile(r'<mq:(?:rxt|ch)\b[^>]*?\sval="([^"]*)"')
_BREAK = re.compile(r"(x-)?(lb|pb|cb|br)|xlf:[lp]b|<br\b.*|\\(n|line|par)\b.*", re.IGNORECASE | re.DOTALL)
_FORMATTING = re.compile(r"(x-)?(image|fmt|fnote|enote|index|font|link)|<(img|hr)\b.*|<.*[^/]>|\{?\\.*", re.DOTALL)

# A unit's line, its element, and the attributes of the elements around it.
Found = tuple[int, Element, dict[str, str]]


class Node(Element):
    """An element of a whole document, which knows how it is written. Its `start` and `end` count bytes."""

    line: int
    start: int
    end: int
    start_tag: str

    def inside(self, data: bytes) -> tuple[int, int]:
        """The range of its content."""
        start = self.start + len(self.start_tag.encode())
        return start, max(start, data.rfind(b"<", start, self.end))


class Characters:
    """Turns positions in the bytes of a `document` into those in its text. They are asked for in order."""

    def __init__(self, text: str, data: bytes) -> None:
        self._data, self._byte, self._character = data, 0, len(text) - len(text.lstrip())

    def of(self, byte: int) -> int:
        self._character += len(self._data[self._byte : byte].decode())
        self._byte = byte
        return self._character


def declared_encoding(head: bytes) -> str | None:
    found = _DECLARED.match(head.decode("latin-1"))
    return found[2] if found else None


def declaring_utf8(text: str) -> str:
    return _DECLARED.sub(lambda found: found[0] if found[2].lower() == "utf-8" else f"{found[1]}UTF-8", text)


def root_of(file: File) -> str:
    found = _ROOT.match(file.start)
    return found[2].lower() if found else ""


def refuse_other_markup(file: File) -> None:
    """A sentence may begin with a tag, so only a declaration or a suffix shows that a file is markup."""
    found = _ROOT.match(file.start)
    if found and (re.search(r"(?i)<\?|<!DOCTYPE", found[1]) or file.suffix in _MARKUP_SUFFIXES):
        root = root_of(file)[:30]
        kind = "a web page, perhaps from a failed download" if root == "html" else f"XML with the root <{root}>"
        raise UserError(
            f"{file.name} is {kind}. Of markup, only TMX, XLIFF, TBX, Android's strings and WMT's test sets are read."
        )


def is_deleted(element: Element) -> bool:
    """Whether it holds what was deleted while Trados or memoQ tracked the changes."""
    return element.tag == "mrk" and (element.get("mtype") == "x-sdl-deleted" or element.get("tctype") == "del")


def native_code(code: Element, data: Mapping[str, str]) -> str:
    """What an inline element stands for in the original document. XLIFF 2 keeps that apart, in `data`."""
    own = code.text if code.tag in (*_LONE_CODES, *_PAIRED_CODES) else None
    named = (data.get(code.get(key, "")) for key in ("dataref", "datarefstart"))
    spelt = next(filter(None, [own, *named, *map(code.get, ("equiv-text", "equiv", "disp", "dispstart"))]), "")
    return html.unescape(found[1]) if (found := _MEMOQ_CODE.match(spelt)) else spelt


def text_of(element: Element, data: Mapping[str, str] | None = None, with_codes: bool = False) -> str:
    """The text without formatting codes, or `with_codes` as the original document has them."""
    pieces = [element.text or ""]
    for child in element:
        native = native_code(child, data or {}) if with_codes else ""
        if child.tag in _LONE_CODES:
            pieces.append(native or _placeholder(child, data or {}))
        elif child.tag in _PAIRED_CODES:
            pieces.append(native)
        elif with_codes and child.tag in ("g", "pc"):
            closing = (data or {}).get(child.get("datarefend", "")) or child.get("dispend")
            tags = (
                (native, closing)
                if native and closing
                else (f'<{child.tag} id="{child.get("id", "")}">', f"</{child.tag}>")
            )
            pieces.append(text_of(child, data, with_codes).join(tags))
        elif not is_deleted(child):
            pieces.append(text_of(child, data, with_codes))
        pieces.append(child.tail or "")
    return "".join(pieces).replace(_MARK, UNDECODABLE)


def _placeholder(code: Element, data: Mapping[str, str]) -> str:
    """What stands for a value, such as %s, stays in the sentence. One that the file does not spell is {its id}."""
    spelt = native_code(code, data)
    if re.fullmatch(r"&#?\w+;|\s+", spelt):
        return html.unescape(spelt)
    clues = [spelt.strip(), *(code.get(key, "") for key in ("type", "ctype", "subtype"))]
    if any(map(_BREAK.fullmatch, clues)):
        return " "
    if len(code) or any(map(_FORMATTING.fullmatch, clues)):
        return ""
    return spelt if spelt and not spelt.startswith("<") else f"{{{code.get('id') or code.get('x') or ''}}}"


def elements(file: File, tags: Collection[str]) -> Iterator[Found]:
    """Yields the elements that have one of `tags`. Names of elements and attributes are in lower case, unprefixed."""
    parser, held, pending = _Parser(file.name, tags), "", 0
    for text in file.texts():
        text = held + text
        # A character reference may be cut in two.
        cut = cut if (cut := text.rfind("&", -10)) >= 0 else len(text)
        parser.feed(_FORBIDDEN.sub(_allowed, text[:cut]))
        held, pending = text[cut:], 0 if parser.finished else pending + len(text)
        if pending > MAX_LINE_CHARACTERS:
            raise parser.error(
                f"no unit ends within {MAX_LINE_CHARACTERS:,} characters. Give a file with one sentence a unit."
            )
        yield from parser.finished
        parser.finished.clear()
    parser.feed(held, is_last=True)
    yield from parser.finished


def document(text: str, name: str) -> tuple[Node, bytes]:
    """The root, with names as `elements` gives them, and the bytes that its positions count."""
    parser = _DocumentParser(name, data := text.lstrip().encode())
    parser.feed(text, is_last=True)
    return cast(Node, parser.finished[0][1]), data


def _allowed(match: re.Match[str]) -> str:
    code = int(match[1], 16) if match[1] else int(match[2]) if match[2] else ord(match[0])
    return " " if 9 <= code <= 13 or 28 <= code <= 30 else ""


class _Parser:
    """With no `tags`, the root is the one unit."""

    def __init__(self, name: str, tags: Collection[str], element: type[Element] | None = None) -> None:
        self._name, self._tags, self._element = name, tags, element
        self.finished: list[Found] = []
        self._started, self._skipped = False, 0  # Blank lines before the document, which expat would refuse.
        self._around: list[dict[str, str]] = [{}]
        self._unit: TreeBuilder | None = None
        self._depth = self._unit_line = 0
        self._expat = parser = expat.ParserCreate("utf-8")
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler = self._refuse_entity
        # With a DTD that is never read, an undeclared entity such as &nbsp; is reported instead of fatal.
        parser.UseForeignDTD(True)
        parser.SkippedEntityHandler = lambda entity, _: self._text(html.entities.html5.get(f"{entity};", f"&{entity};"))

    def feed(self, text: str, is_last: bool = False) -> None:
        if not self._started:
            self._skipped += text.count("\n", 0, len(text) - len(text.lstrip()))
            text = text.lstrip()
            self._started = bool(text)
        try:
            self._expat.Parse(text.replace(UNDECODABLE, _MARK), is_last)
        except expat.ExpatError as error:
            raise self.error(f"not valid XML ({expat.ErrorString(error.code)}). Mend it, or export it again.") from None

    @property
    def _line(self) -> int:
        return self._expat.CurrentLineNumber + self._skipped

    def error(self, message: str) -> UserError:
        return UserError(f"{self._name}, line {self._line}: {message}")

    def _refuse_entity(self, entity: str, *_: object) -> None:
        raise self.error(
            f"the entity {entity[:50]} is not one of XML's own, and is never expanded. Write its text out."
        )

    def _start(self, tag: str, attributes: dict[str, str]) -> Element | None:
        tag = tag.rpartition(":")[2].lower()
        if attributes:
            attributes = {key.rpartition(":")[2].lower(): value for key, value in attributes.items()}
        if self._depth + len(self._around) > _MOST_DEPTH:
            raise self.error(f"elements are nested over {_MOST_DEPTH} deep. Mend that.")
        if not self._unit and (tag in self._tags or not self._tags):
            self._unit, self._unit_line = TreeBuilder(self._element), self._line
        if not self._unit:
            self._around.append(self._around[-1] | attributes)
            return None
        self._depth += 1
        return self._unit.start(tag, attributes)

    def _end(self, tag: str) -> Element | None:
        if not self._unit:
            self._around.pop()
            return None
        element = self._unit.end(tag.rpartition(":")[2].lower())
        self._depth -= 1
        if not self._depth:
            self.finished.append((self._unit_line, element, self._around[-1]))
            self._unit = None
        return element

    def _text(self, text: str) -> None:
        if self._unit:
            self._unit.data(text)


class _DocumentParser(_Parser):
    """Takes only valid XML, since the document is written out again."""

    def __init__(self, name: str, data: bytes) -> None:
        super().__init__(name, (), Node)
        self._data = data
        self._expat.UseForeignDTD(False)
        self._expat.SkippedEntityHandler = self._refuse_entity

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        node = cast(Node, super()._start(tag, attributes))
        node.line, node.start, node.start_tag = self._line, self._expat.CurrentByteIndex, self._tag().decode()

    def _end(self, tag: str) -> None:
        node = cast(Node, super()._end(tag))
        node.end = self._expat.CurrentByteIndex + (0 if node.start_tag.endswith("/>") else len(self._tag()))

    def _tag(self) -> bytes:
        found = _TAG.match(self._data, self._expat.CurrentByteIndex)
        return found[0] if found else b""
