"""XLIFF 1.2 and 2. Targets are put into the original bytes, because an XML library would lay the file out anew."""

import dataclasses
import html
import re
from collections.abc import Iterator
from xml.parsers import expat

from app.translation.documents.tags import declaring_utf8, with_attribute
from data_gen.text.passages import Broken, Rewriter, with_breaks
from data_gen.text.segment import Code, Kind, Part

_TAG = re.compile(rb"""<(?:"[^"]*"|'[^']*'|[^'">])*>""")
_DEEPEST = 100
_UNFINISHED = (None, "new", "needs-translation", "initial")
_SPANS = ("g", "mrk", "pc")
_OPENING, _CLOSING = ("bx", "bpt", "sc", "sm"), ("ex", "ept", "ec", "em")


@dataclasses.dataclass
class _Element:
    name: str  # Without its prefix.
    attributes: dict[str, str]
    line: int
    tag: str  # The start tag as it is written.
    start: int  # In bytes, as `end` is.
    end: int = 0
    content: list["_Element | str"] = dataclasses.field(default_factory=list)

    @property
    def children(self) -> list["_Element"]:
        return [each for each in self.content if isinstance(each, _Element)]

    def child(self, name: str) -> "_Element | None":
        return next((each for each in self.children if each.name == name), None)

    @property
    def text(self) -> str:
        return "".join(each if isinstance(each, str) else each.text for each in self.content)

    @property
    def full_name(self) -> str:
        return re.split(r"[\s/>]", self.tag[1:])[0]


def rewrite(text: str, rewriter: Rewriter) -> str:
    text = declaring_utf8(text)
    data = text.lstrip().encode()  # Nothing may come before the declaration, yet templates leave a blank line there.
    root = _parse(data, skipped_lines=text.count("\n", 0, len(text) - len(text.lstrip())))
    if root.name != "xliff":
        raise Broken(root.line, f"the document is <{root.name}>, not <xliff>. Give an XLIFF file.")
    editor = _Editor(data, rewriter, second_version=not root.attributes.get("version", "1").startswith("1"))
    editor.visit(root, translate=True, preserve=False)
    pieces, position = [], 0
    for start, end, new in sorted(editor.edits):
        pieces += [data[position:start].decode(), new]
        position = end
    return "".join([*pieces, data[position:].decode()])


def _parse(data: bytes, skipped_lines: int) -> _Element:
    parser, opened = expat.ParserCreate("utf-8"), [_Element("", {}, 0, "", 0)]

    def line() -> int:
        return parser.CurrentLineNumber + skipped_lines

    def tag() -> bytes:
        found = _TAG.match(data, parser.CurrentByteIndex)
        return found[0] if found else b""

    def start(name: str, attributes: dict[str, str]) -> None:
        if len(opened) > _DEEPEST:
            raise Broken(line(), f"elements are nested more than {_DEEPEST} deep. Export the file again.")
        element = _Element(name.rpartition(":")[2], attributes, line(), tag().decode(), parser.CurrentByteIndex)
        opened[-1].content.append(element)
        opened.append(element)

    def end(_name: str) -> None:
        element = opened.pop()
        element.end = parser.CurrentByteIndex + (0 if element.tag.endswith("/>") else len(tag()))

    def refuse_entity(name: str, *_: object) -> None:
        raise Broken(line(), f"the entity {name} is not one of XML's own, and is never expanded. Write its text out.")

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = lambda text: opened[-1].content.append(text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        cause = expat.ErrorString(error.code)
        raise Broken(error.lineno + skipped_lines, f"not valid XML ({cause}). Mend it, or export it again.") from None
    return opened[0].children[0]


class _Editor:
    def __init__(self, data: bytes, rewriter: Rewriter, second_version: bool) -> None:
        self._data, self._rewriter, self._second_version = data, rewriter, second_version
        self._protecting: set[str] = set()  # Markers with translate="no" that have started and not yet ended.
        self.edits: list[tuple[int, int, str]] = []

    def visit(self, element: _Element, translate: bool, preserve: bool) -> None:
        translate = element.attributes.get("translate", "yes" if translate else "no") == "yes"
        preserve = element.attributes.get("xml:space", "preserve" if preserve else "") == "preserve"
        if element.name == ("xliff" if self._second_version else "file"):
            self._set_languages(element)
        if element.name == "unit":
            self._protecting.clear()
        if element.name in ("trans-unit", "segment", "ignorable"):
            self._segment(element, translate and element.name != "ignorable", preserve)
            return
        for child in element.children:
            if child.name in ("file", "body", "group", "unit", "trans-unit", "segment", "ignorable"):
                self.visit(child, translate, preserve)

    def _set_languages(self, element: _Element) -> None:
        names = ("srcLang", "trgLang") if self._second_version else ("source-language", "target-language")
        (source, target), rewriter = map(element.attributes.get, names), self._rewriter
        # Some tools repeat the source language in a file that has yet to be translated.
        unset = not target or (target == source and not rewriter.is_target(target))
        if (source and not rewriter.is_source(source)) or not (unset or rewriter.is_target(target or "")):
            raise Broken(
                element.line,
                f"the file is from {source} to {target or 'any language'}, but the model translates from "
                f"{rewriter.direction}. Use another run, or mend {' and '.join(names)}.",
            )
        if unset:
            self._retag(element, with_attribute(element.tag, names[1], rewriter.direction.target.tag))

    def _retag(self, element: _Element, tag: str) -> None:
        self.edits.append((element.start, element.start + len(element.tag.encode()), tag))

    def _segment(self, unit: _Element, translate: bool, preserve: bool) -> None:
        source, target = unit.child("seg-source") or unit.child("source"), unit.child("target")
        if not source:
            raise Broken(unit.line, f"<{unit.name}> has no <source>. Mend it, or export the file again.")
        parts = list(self._parts(source, preserve or source.attributes.get("xml:space") == "preserve"))
        if not translate or not (source.text.strip() or source.children):
            return
        state = (unit if self._second_version else target or unit).attributes.get("state")
        filled = target is not None and bool(target.text.strip())
        # A copy of the source is no translation where the state says so.
        copied = target is not None and state is not None and target.text == source.text
        finished = unit.attributes.get("approved") == "yes" or state in ("final", "signed-off", "reviewed")
        if finished or (filled and not (copied and state in _UNFINISHED)):
            self._rewriter.kept += 1
            return
        rejected = self._rewriter.rejected
        translation = self._rewriter.translate(parts, escaped=True)
        if self._rewriter.rejected == rejected:
            self._write(unit, source, target, translation)

    def _write(self, unit: _Element, source: _Element, target: _Element | None, translation: str) -> None:
        name = target.full_name if target else source.full_name.removesuffix(source.name) + "target"
        tag = re.sub(r"\s*/>$", ">", target.tag) if target else f"<{name}>"
        language = self._rewriter.direction.target
        if target and not self._rewriter.is_target(target.attributes.get("xml:lang", language)):
            tag = with_attribute(tag, "xml:lang", language.tag)
        if space := source.attributes.get("xml:space"):
            tag = with_attribute(tag, "xml:space", space)
        if self._second_version:
            self._retag(
                unit, with_attribute(with_attribute(unit.tag, "state", "translated"), "subState", "lockstep:mt")
            )
        else:
            tag = with_attribute(tag, "state", "needs-review-translation")
            tag = with_attribute(tag, "state-qualifier", "mt-suggestion")
        written = f"{tag}{translation}</{name}>"
        if target:
            self.edits.append((target.start, target.end, written))
        else:
            before = self._data[unit.start : source.start].decode()
            self.edits.append((source.end, source.end, before[len(before.rstrip()) :] + written))

    def _parts(self, parent: _Element, preserve: bool) -> Iterator[Part]:
        for each in parent.content:
            if isinstance(each, _Element):
                yield from self._inline(each, preserve)
            elif self._protecting:
                yield Code(html.escape(each, quote=False), Kind.PLACEHOLDER)
            elif preserve or not re.search(r"\n[ \t]", each):
                yield from with_breaks(html.escape(each, quote=False))
            else:  # The line breaks only indent the XML.
                yield html.escape(each, quote=False)

    def _inline(self, element: _Element, preserve: bool) -> Iterator[Part]:
        name, attribute = element.name, element.attributes.get
        markup = self._data[element.start : element.end].decode()
        protected = attribute("translate") == "no" or attribute("mtype") == "protected"
        pair = attribute("rid") or attribute("startRef") or attribute("id", "")
        if name in _SPANS and element.content and not protected:
            is_segment = attribute("mtype") == "seg"
            yield Code(element.tag, Kind.BORDER if is_segment else Kind.OPEN, element.full_name)
            yield from self._parts(element, preserve)
            yield Code(f"</{element.full_name}>", Kind.BORDER if is_segment else Kind.CLOSE, element.full_name)
        elif name == "sm" and protected:
            self._protecting.add(pair)
            yield Code(markup, Kind.PLACEHOLDER)
        elif self._protecting:
            self._protecting -= {pair} if name == "em" else set()
            yield Code(markup, Kind.PLACEHOLDER)
        elif name in (*_OPENING, *_CLOSING):
            yield Code(markup, Kind.OPEN if name in _OPENING else Kind.CLOSE, pair)
        elif half := re.fullmatch(r"(START|CLOSE)_(\w+?)(_\d+)?", attribute("id", "")):  # Angular's paired tags.
            yield Code(markup, Kind.OPEN if half[1] == "START" else Kind.CLOSE, half[2])
        else:
            is_word = name != "it" and attribute("ctype") not in ("lb", "image") and attribute("type") != "fmt"
            yield Code(markup, Kind.PLACEHOLDER if is_word else Kind.TAG)
