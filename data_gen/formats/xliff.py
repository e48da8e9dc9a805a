"""XLIFF 1.2 and 2. A corpus gives each segment's source and target, in the languages that the file states.

A document's targets are put into its original bytes, because an XML library would lay the file out anew.
"""

import html
import re
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

from data_gen.formats import BILINGUAL, DocumentFormat, Format, State, Unit, xml_units
from data_gen.formats.file import File
from data_gen.formats.tags import name_of, with_attribute
from data_gen.formats.xml_units import Node
from data_gen.text.passages import Rewriter, with_breaks
from data_gen.text.segment import Code, Kind, Part

_OPENING, _CLOSING = ("bx", "bpt", "sc", "sm"), ("ex", "ept", "ec", "em")
_MACHINE = "lockstep:mt"


def _read(file: File) -> Iterator[Unit]:
    for line, unit, around in xml_units.elements(file, {"trans-unit", "unit"}):
        if unit.get("restype") == "x-gettext-domain-header":
            continue
        data = {each.get("id"): each.text or "" for each in unit.iter("data")}
        is_locked = unit.get("translate", around.get("translate")) == "no"
        name = unit.get("resname") or unit.get("name", "")
        for source, target, marked in _segments(unit):
            texts = ["" if each is None else xml_units.text_of(each, data) for each in (source, target)]
            languages = [
                around.get(old) or around.get(new) or ("" if each is None else each.get("lang", ""))
                for old, new, each in (("source-language", "srclang", source), ("target-language", "trglang", target))
            ]
            state = State.UNTRANSLATED if is_locked or not texts[1].strip() else _state(marked)
            # An id is often only a position, which differs between the files of two languages.
            yield Unit(line, BILINGUAL, [*languages, *texts], state, key=name or texts[0], context=name)


def _state(marked: Element | None) -> State | None:
    state = "" if marked is None else marked.get("state", "")
    if state in ("new", "needs-translation"):
        return State.UNTRANSLATED
    if state.startswith(("needs-", "initial")):
        return State.FUZZY
    if marked is not None and (state, marked.get("substate")) == ("translated", _MACHINE):
        return State.MACHINE
    return None


def _segments(unit: Element) -> list[tuple[Element | None, Element | None, Element | None]]:
    """Each source and target, and what bears their state. Deeper elements are suggestions from a memory."""
    if unit.tag == "unit":
        return [(each.find("source"), each.find("target"), each) for each in unit.findall("segment")]
    target = unit.find("target")
    # Translation tools divide a paragraph into sentences with marks.
    sources, targets = (
        {mark.get("mid"): mark for mark in unit.iterfind(f"{side}//mrk[@mtype='seg']")}
        for side in ("seg-source", "target")
    )
    if sources and targets:
        return [(mark, targets.get(key), target) for key, mark in sources.items()]
    return [(unit.find("source"), target, target)]


def _rewrite(text: str, rewriter: Rewriter) -> str:
    root, data = xml_units.document(xml_units.declaring_utf8(text), rewriter.name)
    if root.tag != "xliff":
        raise rewriter.error(root.line, f"the document is <{root.tag:.30}>, not <xliff>. Give an XLIFF file.")
    editor = _Editor(data, rewriter, second_version=not root.get("version", "1").startswith("1"))
    editor.visit(root, {})
    pieces, position = [], 0
    for start, end, new in sorted(editor.edits):
        pieces += [data[position:start].decode(), new]
        position = end
    return "".join([*pieces, data[position:].decode()])


class _Editor:
    def __init__(self, data: bytes, rewriter: Rewriter, second_version: bool) -> None:
        self._data, self._rewriter, self._second_version = data, rewriter, second_version
        self._protecting: set[str] = set()  # Markers with translate="no" that have started and not yet ended.
        self.edits: list[tuple[int, int, str]] = []

    def visit(self, node: Any, around: dict[str, str]) -> None:
        around = around | node.attrib
        if node.tag == ("xliff" if self._second_version else "file"):
            self._set_languages(node)
        if node.tag == "unit":
            self._protecting.clear()
        if node.tag in ("trans-unit", "segment", "ignorable"):
            self._segment(node, around)
        elif node.tag in ("xliff", "file", "body", "group", "unit"):
            for child in node:
                self.visit(child, around)

    def _set_languages(self, node: Node) -> None:
        names = ("srcLang", "trgLang") if self._second_version else ("source-language", "target-language")
        (source, target), rewriter = (node.get(name.lower(), "") for name in names), self._rewriter
        if (source and not rewriter.is_source(source)) or not (rewriter.is_target(target) or target in ("", source)):
            raise rewriter.error(
                node.line,
                f"the file is from {source or 'any language'} to {target or 'any language'}, but the model translates "
                f"from {rewriter.direction}. Use another run, or mend {' and '.join(names)}.",
            )
        # Some tools repeat the source language in a file that has yet to be translated.
        if not rewriter.is_target(target):
            self._retag(node, with_attribute(node.start_tag, names[1], rewriter.direction.target.tag))

    def _retag(self, node: Node, tag: str) -> None:
        self.edits.append((node.start, node.start + len(node.start_tag.encode()), tag))

    def _segment(self, unit: Any, around: dict[str, str]) -> None:
        source, target = next(iter(unit.findall("seg-source")), unit.find("source")), unit.find("target")
        if source is None:
            raise self._rewriter.error(unit.line, f"<{unit.tag}> has no <source>. Mend it, or export the file again.")
        parts = list(self._parts(source, "preserve" in (around.get("space"), source.get("space"))))
        old, new = ("" if each is None else "".join(each.itertext()) for each in (source, target))
        if around.get("translate", "yes") != "yes" or unit.tag == "ignorable" or not (old.strip() or len(source)):
            return
        state = (unit if self._second_version or target is None else target).get("state")
        # A copy of the source is no translation where the state says so.
        is_copy = new == old and state in ("new", "needs-translation", "initial")
        if (
            unit.get("approved") == "yes"
            or state in ("final", "signed-off", "reviewed")
            or (new.strip() and not is_copy)
        ):
            self._rewriter.kept += 1
            return
        translation = self._rewriter.attempt(parts, escaped=True).text
        self._rewriter.untranslated += translation is None
        if translation is not None:
            self._write(unit, source, target, translation)

    def _write(self, unit: Node, source: Node, target: Node | None, translation: str) -> None:
        language = self._rewriter.direction.target
        if target is None:
            before = self._data[unit.start : source.start].decode()
            start, end, indent = source.end, source.end, before[len(before.rstrip()) :]
            tag = f"<{name_of(source.start_tag).removesuffix(source.tag)}target>"
        else:
            start, end, indent = target.start, target.end, ""
            tag = re.sub(r"\s*/>$", ">", target.start_tag)
            if not self._rewriter.is_target(target.get("lang", language)):
                tag = with_attribute(tag, "xml:lang", language.tag)
        if space := source.get("space"):
            tag = with_attribute(tag, "xml:space", space)
        if self._second_version:
            self._retag(
                unit, with_attribute(with_attribute(unit.start_tag, "state", "translated"), "subState", _MACHINE)
            )
        else:
            tag = with_attribute(tag, "state", "needs-review-translation")
            tag = with_attribute(tag, "state-qualifier", "mt-suggestion")
        self.edits.append((start, end, f"{indent}{tag}{translation}</{name_of(tag)}>"))

    def _parts(self, parent: Any, preserve: bool) -> Iterator[Part]:
        yield from self._text(parent.text, preserve)
        for child in parent:
            yield from self._inline(child, preserve)
            yield from self._text(child.tail, preserve)

    def _text(self, text: str | None, preserve: bool) -> list[Part]:
        text = html.escape(text or "", quote=False)
        if text and self._protecting:
            return [Code(text, Kind.PLACEHOLDER)]
        only_indents = not preserve and re.search(r"\n[ \t]", text)
        return [text] if only_indents else with_breaks(text)

    def _inline(self, node: Node, preserve: bool) -> Iterator[Part]:
        name, markup = name_of(node.start_tag), self._data[node.start : node.end].decode()
        protected = node.get("translate") == "no" or node.get("mtype") == "protected"
        pair = node.get("rid") or node.get("startref") or node.get("id", "")
        if node.tag in ("g", "mrk", "pc") and (node.text or len(node)) and not protected:
            is_segment = node.get("mtype") == "seg"
            yield Code(node.start_tag, Kind.BORDER if is_segment else Kind.OPEN, name)
            yield from self._parts(node, preserve)
            yield Code(f"</{name}>", Kind.BORDER if is_segment else Kind.CLOSE, name)
        elif node.tag == "sm" and protected:
            self._protecting.add(pair)
            yield Code(markup, Kind.PLACEHOLDER)
        elif self._protecting:
            self._protecting -= {pair} if node.tag == "em" else set()
            yield Code(markup, Kind.PLACEHOLDER)
        elif node.tag in (*_OPENING, *_CLOSING):
            yield Code(markup, Kind.OPEN if node.tag in _OPENING else Kind.CLOSE, pair)
        elif half := re.fullmatch(r"(START|CLOSE)_(\w+?)(_\d+)?", node.get("id", "")):  # Angular's paired tags.
            yield Code(markup, Kind.OPEN if half[1] == "START" else Kind.CLOSE, half[2])
        elif node.get("ctype") == "lb" or node.get("subtype") == "xlf:lb":
            yield Code(markup, Kind.SPACE)
        else:
            is_word = node.tag != "it" and node.get("ctype") != "image" and node.get("type") != "fmt"
            yield Code(markup, Kind.PLACEHOLDER if is_word else Kind.TAG)


FORMAT = Format(
    "XLIFF",
    (".xlf", ".xliff"),
    _read,
    recognises=lambda file: xml_units.root_of(file) == "xliff",
    declared_encoding=xml_units.declared_encoding,
    noun="segment",
    document=DocumentFormat("xliff", (".xlf", ".xliff", ".sdlxliff"), _rewrite, xml_units.declared_encoding),
)
