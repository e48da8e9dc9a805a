"""A document in any of the formats: its segments, and the document with their translations."""

import collections
import contextlib
import logging
import re
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path

from app.translation.results import Translation
from data_gen.base.errors import UserError
from data_gen.formats import DocumentFormat, Format, all_formats
from data_gen.formats.file import File
from data_gen.storage import decompression
from data_gen.text.languages import Direction
from data_gen.text.lines import decode
from data_gen.text.passages import Outcome, Precedent, Rewriter, between_messages, fits
from data_gen.text.segment import SLOT, Code, Kind, Part, Segment

log = logging.getLogger(__name__)

Exact = Callable[[Segment], Translation[Segment] | None]


# Formats that have more than text in their lines, and that nothing here can write back.
_CATALOGUE, _SUBTITLES = "Convert it to XLIFF or PO", "Convert it to SRT or WebVTT"
_UNWRITTEN = {
    **dict.fromkeys(
        (".ftl", ".mo", ".resw", ".resx", ".stringsdict", ".ts", ".xcstrings", ".yaml", ".yml"), _CATALOGUE
    ),
    **dict.fromkeys((".ass", ".dfxp", ".sbv", ".ssa", ".stl", ".sub", ".ttml"), _SUBTITLES),
    **dict.fromkeys(
        (".adoc", ".doc", ".docx", ".mdx", ".odt", ".pdf", ".rst", ".rtf", ".tex"), "Convert it to HTML or XLIFF"
    ),
}


def _plain_text(text: str, rewriter: Rewriter) -> str:
    """Each line alone, with the white space around it kept. A message of several lines counts as one."""
    if "\n" in (whole := text.strip()) and (found := rewriter.recall(Segment(whole))) and found.text:
        return text.replace(whole, str(found.text.strip()))
    parts: list[Part] = []
    for place, piece in enumerate(between_messages(text)):
        lines = [piece] if place % 2 else re.split("(\n)", piece)
        parts += [Code(each, Kind.BORDER) if each == "\n" else each for each in lines]
    return rewriter.translate(parts)


FORMATS = {"text": DocumentFormat("text", (), _plain_text)}
FORMATS |= {each.document.name: each.document for each in all_formats() if each.document}


def format_of(name: str | None, head: bytes = b"") -> str:
    """The kind of document that a file's first bytes or its suffix stand for, or `text`. Other formats are refused."""
    path = Path((name or "").lower())
    suffix = Path(path.stem).suffix if path.suffix in decompression.SUFFIXES else path.suffix
    kind = next((kind for kind, each in FORMATS.items() if suffix in each.suffixes), "text")
    known = [each for each in all_formats() if suffix in each.suffixes and kind == "text"]
    if kind in ("text", "android") and (found := _format_by_content(head)):
        if found.document:
            return found.document.name
        known = [found]
    if known or suffix in _UNWRITTEN:
        what, remedy = (
            (f"a corpus ({known[0].name})", "Take its sentences out")
            if known
            else (f"a {suffix} file", _UNWRITTEN[suffix])
        )
        raise UserError(
            f"{name} is {what}, which is not translated as a document. {remedy}, "
            "or give --input_format=text to translate each of its lines as plain text."
        )
    return kind


def _format_by_content(head: bytes) -> Format | None:
    start = File("", "", iter([head]), None, lenient=True)
    with contextlib.suppress(UserError):  # It is reported when the file is read, with --encoding.
        return next(
            (each for each in all_formats() if each.is_unmistakable and each.recognises and each.recognises(start)),
            None,
        )
    return None


def format_of_file(name: str | None) -> str:
    """As `format_of`, for the value of --input. The start of a pipe cannot be looked at."""
    is_file = name and Path(name).is_file()
    return format_of(name, next(decompression.read_bytes(Path(str(name))), b"") if is_file else b"")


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
        self._exact: Exact = lambda _: None
        self._survey()
        self.warnings: list[str] = []  # About the last result of `translated`.

    def _survey(self) -> None:
        self._by_shape: dict[Hashable, Segment] = {}
        self._counts = collections.Counter[Hashable]()
        self.recalled: list[tuple[Segment, Translation[Segment]]] = []
        self._rewrite(self._text, rewriter := Rewriter(self._direction, self._collect, self._name, self._recall))
        self.segments, self.repeats = list(self._by_shape.values()), list(self._counts.values())
        self.finished = rewriter.suggested + rewriter.finished

    def recall(self, exact: Exact) -> None:
        """Asks a memory for each unit of several passages. Those that it has move from `segments` to `recalled`."""
        self._exact = exact
        self._survey()

    def _recall(self, whole: Segment) -> Outcome[Segment] | None:
        if not (found := self._exact(whole)) or not fits(whole, found.text):
            return None
        self.recalled.append((whole, found))
        return _outcome(found.text, found, 0)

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
        known, recalled = dict(zip(self._by_shape, translations, strict=True)), len(self.recalled)

        def translate(segment: Segment) -> Outcome[Segment]:
            shape = _shape(segment)
            return _outcome(
                _with_codes(known[shape].text, self._by_shape[shape], segment), known[shape], min_confidence
            )

        text = self._rewrite(self._text, rewriter := Rewriter(self._direction, translate, self._name, self._recall))
        del self.recalled[recalled:]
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
    is_exact = translation.match and translation.match.similarity == 1
    if not is_exact and translation.confidence is not None and translation.confidence < min_confidence:
        return Outcome.refused(f"its confidence of {translation.confidence:.2f} is below {min_confidence:g}")
    repairs = ", ".join(f"{repair.kind} {repair.text}".strip() for repair in translation.repairs)
    remarks = (f"repaired: {' '.join(repairs.replace(SLOT, '').split())}",) if repairs else ()
    match = translation.match
    precedent = Precedent(int(100 * match.similarity + 1e-6), match.source, match.target) if match else None
    return Outcome(text, remarks, translation.confidence, precedent)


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
