"""A document in any of the formats: its segments, and the document with their translations."""

import collections
import logging
import re
import sys
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from app.translation.results import Translation
from data_gen.base.errors import UserError
from data_gen.formats import DocumentFormat, all_formats
from data_gen.storage import decompression
from data_gen.text.languages import Direction
from data_gen.text.lines import decode
from data_gen.text.passages import Outcome, Rewriter
from data_gen.text.segment import SLOT, Kind, Segment

log = logging.getLogger(__name__)


def _plain_text(text: str, rewriter: Rewriter) -> str:
    """Each line alone, with the white space around it kept."""
    return "\n".join(rewriter.translate([line], number) for number, line in enumerate(text.split("\n"), 1))


FORMATS = {"text": DocumentFormat("text", (), _plain_text)}
FORMATS |= {each.document.name: each.document for each in all_formats() if each.document}


def format_of(name: str | None) -> str:
    """The format that a file's suffix stands for, or `text`."""
    path = Path((name or "").lower())
    suffix = Path(path.stem).suffix if path.suffix in decompression.SUFFIXES else path.suffix
    return next((kind for kind, each in FORMATS.items() if suffix in each.suffixes), "text")


class Document:
    """Making one checks it. `segments` are what has to be translated, each once, and `repeats` counts them.

    `finished` has the sources and targets that the document holds already. They are for a memory, so later ones win.
    """

    def __init__(self, text: str, kind: str, name: str, direction: Direction) -> None:
        self._name, self._direction = name, direction
        self._rewrite = FORMATS[kind].rewrite
        self._mark = "\ufeff" if text.startswith("\ufeff") and FORMATS[kind].allows_bom else ""
        self._newline = next(iter(re.findall(r"\r\n?|\n", text[:100_000])), "\n")
        self._text = re.sub(r"\r+\n|\r", "\n", text.removeprefix("\ufeff"))
        self._by_shape: dict[Hashable, Segment] = {}
        self._counts = collections.Counter[Hashable]()
        self._rewrite(self._text, rewriter := Rewriter(direction, self._collect, name))
        self.segments, self.repeats = list(self._by_shape.values()), list(self._counts.values())
        self.finished = rewriter.finished
        self.warnings: list[str] = []  # About the last result of `translated`.

    @classmethod
    def read(cls, path: Path | None, kind: str, encoding: str | None, direction: Direction) -> "Document":
        """From a file, or from stdin."""
        name = str(path or "stdin")
        blocks = decompression.read_blocks(path) if path else iter(lambda: sys.stdin.buffer.read(1 << 20), b"")
        return cls.of_bytes(_limited(blocks, name, kind), kind, name, direction, encoding)

    @classmethod
    def of_bytes(
        cls, data: bytes, kind: str, name: str, direction: Direction, encoding: str | None = None
    ) -> "Document":
        """`encoding` is the value of --encoding."""
        decompression.refuse_other_formats(name, _limited([data], name, kind))
        declared = FORMATS[kind].declared_encoding(data[:65536])
        mark = "\ufeff" if data.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")) else ""
        return cls(mark + "".join(decode([data], name, encoding, declared=declared)), kind, name, direction)

    def translated(
        self, translations: Sequence[Translation[Segment]], *, min_confidence: float = 0.0, report: bool = False
    ) -> str:
        """The document, given a translation of each of `segments`. With `report`, its `warnings` are logged."""
        given = (Translation(each) if isinstance(each, Segment) else each for each in translations)
        known = dict(zip(self._by_shape, given, strict=True))

        def translate(segment: Segment) -> Outcome[Segment]:
            shape = _shape(segment)
            return _outcome(
                _with_codes(known[shape].text, self._by_shape[shape], segment), known[shape], min_confidence
            )

        text = self._rewrite(self._text, rewriter := Rewriter(self._direction, translate, self._name))
        self.warnings = rewriter.warnings
        if rewriter.untranslated:
            self.warnings.append(f"{rewriter.untranslated} units were left untranslated. A note on each says why.")
        if report:
            self._report(rewriter)
        return self._mark + text.replace("\n", self._newline)

    def _collect(self, segment: Segment) -> Outcome[Segment]:
        self._by_shape.setdefault(shape := _shape(segment), segment)
        self._counts[shape] += 1
        return Outcome(segment)

    def _report(self, rewriter: Rewriter) -> None:
        if rewriter.kept:
            log.info("%s: %d entries had a translation, and were left alone.", self._name, rewriter.kept)
        if to_review := rewriter.noted - rewriter.untranslated:
            log.info("%s: %d translations have a note for their reviewer.", self._name, to_review)
        if not self.segments:
            log.info("%s has nothing to translate.", self._name)
        for warning in self.warnings:
            log.warning("%s%s %s", self._name, "," if warning.startswith("line ") else ":", warning)


def _outcome(text: Segment, translation: Translation[Segment], min_confidence: float) -> Outcome[Segment]:
    if translation.cut_off:
        return Outcome.refused("the translation reached the length limit")
    if translation.failed:
        return Outcome.refused("no translation kept all that must stay")
    if translation.confidence is not None and translation.confidence < min_confidence:
        return Outcome.refused(f"its confidence of {translation.confidence:.2f} is below {min_confidence:g}")
    repairs = ", ".join(f"{repair.kind} {repair.text}".strip() for repair in translation.repairs)
    remarks = (f"repaired: {' '.join(repairs.replace(SLOT, '').split())}",) if repairs else ()
    return Outcome(text, remarks, translation.confidence, translation.match and translation.match.similarity)


def _with_codes(translation: Segment, source: Segment, twin: Segment) -> Segment:
    """The translation of `source`, with the codes of a segment of the same shape."""
    by_identity = dict(zip(map(id, source.codes), twin.codes, strict=True))
    by_value = dict(zip(source.codes, twin.codes, strict=True))
    return Segment(translation.text, tuple(by_identity.get(id(c)) or by_value.get(c, c) for c in translation.codes))


def _shape(segment: Segment) -> Hashable:
    """All that a translation depends on. Markup may differ, as a link's does once its title is translated."""
    return (
        segment.text,
        segment.declared,
        *((code.kind, code.markup if code.kind is Kind.SYMBOL else code.pair) for code in segment.codes),
    )


def _limited(blocks: Iterable[bytes], name: str, kind: str) -> bytes:
    data, most = bytearray(), FORMATS[kind].most_bytes
    for block in blocks:
        data += block
        if len(data) > most:
            raise UserError(f"{name} has more than {most >> 20} MiB, the limit for this format ({kind}). Split it.")
    return bytes(data)
