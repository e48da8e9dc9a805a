"""XLIFF 1.2 and 2. A corpus gives each segment's source and target, in the languages that the file states."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any

from data_gen.formats import BILINGUAL, DocumentFormat, Format, State, Unit, catalogue, xliff_codes, xml_units
from data_gen.formats.file import File
from data_gen.formats.xliff_segments import BY_MACHINE, OWN, Pair, context_of, data_of, pairs_of
from data_gen.formats.xliff_writer import Done, Writer
from data_gen.formats.xml_units import Node
from data_gen.text.passages import Outcome, Rewriter
from data_gen.text.segment import Declared, Segment

_SUFFIXES = (".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff")
_LANGUAGES_1, _LANGUAGES_2 = ("source-language", "target-language"), ("srcLang", "trgLang")
_MOST_BYTES = 2 * catalogue.MOST_BYTES  # Trados puts the original document into the file.
_HEADER = "x-gettext-domain-header"


def _units(file: File) -> Iterator[Unit]:
    for line, unit, around in xml_units.elements(file, {"trans-unit", "unit"}):
        context = context_of(unit)
        for pair in pairs_of(unit) if unit.get("restype") != _HEADER else ():
            sides = pair.source, pair.target
            languages = [
                around.get(old) or around.get(new.lower()) or ("" if each is None else each.get("lang", ""))
                for old, new, each in zip(_LANGUAGES_1, _LANGUAGES_2, sides, strict=True)
            ]
            state = State.UNTRANSLATED if unit.get("translate", around.get("translate")) == "no" else pair.fault
            # An id is often only a position, which differs between the files of two languages.
            key, texts = context or pair.source_text, [*languages, pair.source_text, pair.target_text]
            has_codes = any(each is not None and len(each) for each in sides)
            marked = [*languages, *pair.texts(with_codes=True)] if has_codes else None
            yield Unit(line, BILINGUAL, texts, state, key, context, marked=marked)


def _rewrite(text: str, rewriter: Rewriter) -> str:
    root, data = xml_units.document(xml_units.declaring_utf8(text), rewriter.name)
    if root.tag != "xliff":
        raise rewriter.error(root.line, f"the document is <{root.tag:.30}>, not <xliff>. Give an XLIFF file.")
    writer, is_first_version = Writer(data, rewriter.direction.target), root.get("version", "1").startswith("1")
    file: Any
    for file in root.findall("file") if is_first_version else [root]:
        is_monolingual = _set_languages(file, _LANGUAGES_1 if is_first_version else _LANGUAGES_2, writer, rewriter)
        _Translation(file, is_monolingual, data, rewriter).write(writer)
    return writer.text()


def _set_languages(node: Node, names: tuple[str, str], writer: Writer, rewriter: Rewriter) -> bool:
    """Returns whether the file gave the source language for its targets too, as a new file of some tools does."""
    source, target = (node.get(name.lower(), "") for name in names)
    is_repeated = bool(target) and rewriter.is_source(target) and not rewriter.is_target(target)
    if (source and not rewriter.is_source(source)) or (target and not rewriter.is_target(target) and not is_repeated):
        raise rewriter.error(
            node.line,
            f"the file is from {source or 'any language'} to {target or 'any language'}, but the model translates "
            f"from {rewriter.direction}. Use another run, or mend {' and '.join(names)}.",
        )
    if not rewriter.is_target(target):
        writer.set(node, {names[1]: rewriter.direction.target.tag})
    return is_repeated


def _translatable(node: Any, around: dict[str, str]) -> Iterator[tuple[Any, bool]]:
    """Each unit that is to be translated, and whether its white space is meant."""
    around = around | {key: value for key, value in node.items() if key in ("translate", "space")}
    if node.tag in ("xliff", "file", "body", "group"):
        for child in node:
            yield from _translatable(child, around)
    elif node.tag in ("trans-unit", "unit") and around.get("translate") != "no" and node.get("restype") != _HEADER:
        yield node, around.get("space") == "preserve"


class _Translation:
    """Of the units under one statement of languages. Making one decides which segments are to be translated."""

    def __init__(self, file: Node, is_monolingual: bool, data: bytes, rewriter: Rewriter) -> None:
        self._data, self._rewriter = data, rewriter
        self._units = [(unit, preserve, pairs_of(unit)) for unit, preserve in _translatable(file, {})]
        pairs = [pair for *_, some in self._units for pair in some]
        if (broken := next((pair.unit for pair in pairs if pair.source is None), None)) is not None:
            raise rewriter.error(broken.line, f"<{broken.tag}> has no <source>. Mend it, or export the file again.")
        filled = [pair for pair in pairs if pair.fault is not State.UNTRANSLATED]
        # Some tools fill every target with its source, and give it no state.
        if len(pairs) > 1 and all(p.source_text == p.target_text and not (p.state or p.status) for p in filled):
            filled = []
        self._filled = set(filled)
        self._has_keys = catalogue.are_keys(xml_units.text_of(pair.source, pair.data, True) for pair in pairs)
        # The catalogue of the source language has the text of each key, and becomes that of the target language.
        self._has_sources = is_monolingual and bool(filled)
        copies = sum(pair.source_text.casefold() == pair.target_text.casefold() for pair in filled)
        if self._has_sources and not self._has_keys and 2 * copies <= len(filled):
            source, target = rewriter.direction
            raise rewriter.error(
                file.line,
                f"the file says that its targets are in {source}, but they differ from its sources. If they are in "
                f"{target}, mend its target language. Otherwise remove them.",
            )
        empty = [pair for pair in pairs if not (pair in self._filled or pair.is_locked or pair.is_approved)]
        if self._has_keys and empty and not self._has_sources:
            raise catalogue.ask_for_sources(rewriter, empty[0].unit.line, empty[0].source_text)
        self._wanted = set(pairs if self._has_sources else empty)

    def write(self, writer: Writer) -> None:
        for unit, preserve, pairs in self._units:
            declared = Declared(context_of(unit) or (pairs[0].source_text if self._has_keys and pairs else ""))
            self._remember_suggestions(unit, declared)
            sources, done = xliff_codes.Reader(self._data, data_of(unit)), Done()
            for pair in pairs:
                source = sources.segment(pair.source, declared)
                if pair not in self._wanted:
                    self._keep(pair, source)
                elif source.text.strip() and source.text not in catalogue.NO_TEXT:
                    done.append((pair, outcome := self._outcome(pair, source, preserve)))
                    self._rewriter.count(outcome)
            if done:
                writer.write(unit, done, empties=self._has_sources)

    def _keep(self, pair: Pair, source: Segment) -> None:
        self._rewriter.kept += pair in self._filled
        if not pair.fault and not self._has_keys:
            target = xliff_codes.Reader(self._data, pair.data).segment(pair.target)
            catalogue.remember(self._rewriter.finished, source, target)

    def _remember_suggestions(self, unit: Any, declared: Declared) -> None:
        """Those that come from a memory, and not from a machine or from a version that was turned down."""
        for each in [*unit.findall("alt-trans"), *(match for holder in unit.findall("matches") for match in holder)]:
            source, target = each.find("source"), each.find("target")
            if source is None and re.match(r"10\d", each.get("match-quality", "")) and not each.get("mid"):
                source = unit.find("source")
            if source is None or target is None or each.get("alttranstype", "proposal") not in ("proposal", "accepted"):
                continue
            about = " ".join([*each.attrib.values(), target.get("state-qualifier", "")])
            is_target = self._rewriter.is_target(target.get("lang", self._rewriter.direction.target))
            if is_target and OWN not in about and not BY_MACHINE.search(about):
                sides = (xliff_codes.Reader(self._data, data_of(each)).segment(s, declared) for s in (source, target))
                catalogue.remember(self._rewriter.suggested, *sides)

    def _outcome(self, pair: Pair, source: Segment, preserve: bool) -> Outcome[str]:
        if self._has_sources and pair in self._filled:
            source = xliff_codes.Reader(self._data, pair.data).segment(pair.target, source.declared)
        elif self._has_sources or catalogue.is_surely_key(source.text):
            return catalogue.WITHOUT_TEXT
        indented = not (preserve or pair.source.get("space") == "preserve") and re.search(r"\n[ \t]", source.text)
        outcome = catalogue.translate_string(self._rewriter, source, xliff_codes.escape, indented=bool(indented))
        if outcome.text is None:
            return outcome
        if not self._has_sources and pair.target_text.strip() and pair.source_text not in pair.target_text:
            remark = f"replaced a target that was marked as new: {' '.join(pair.target_text.split())}"
            outcome = dataclasses.replace(outcome, remarks=(*outcome.remarks, remark))
        shown, limit = xliff_codes.plain(outcome.text or ""), pair.unit.get("sizerestriction", "").rpartition(",")[2]
        if pair.unit.get("size-unit", "char") == "char":  # Pixels cannot be counted here.
            limit = pair.unit.get("maxwidth", limit)
        outcome = catalogue.with_limit(outcome, len(shown), limit)
        return catalogue.with_limit(outcome, len(shown.encode()), pair.unit.get("maxbytes", ""), "bytes")


FORMAT = Format(
    "XLIFF",
    _SUFFIXES,
    lambda file: catalogue.without_keys(_units(file)),
    recognises=lambda file: xml_units.root_of(file) == "xliff",
    declared_encoding=xml_units.declared_encoding,
    is_unmistakable=True,
    noun="segment",
    document=DocumentFormat("xliff", _SUFFIXES, _rewrite, xml_units.declared_encoding, most_bytes=_MOST_BYTES),
)
