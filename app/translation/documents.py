"""A document in any of the formats: its segments, and the document with their translations."""

import logging
import re
import sys
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from data_gen.base.errors import UserError
from data_gen.formats import DocumentFormat, all_formats
from data_gen.storage import decompression
from data_gen.text.languages import Direction
from data_gen.text.lines import decode
from data_gen.text.passages import Rewriter
from data_gen.text.segment import Kind, Segment

log = logging.getLogger(__name__)

MAX_BYTES = 64 << 20  # A document is held in memory whole.


def _plain_text(text: str, rewriter: Rewriter) -> str:
    """Each line alone, with the white space around it kept."""
    return "\n".join(rewriter.translate([line]) for line in text.split("\n"))


FORMATS = {"text": DocumentFormat("text", (), _plain_text)}
FORMATS |= {each.document.name: each.document for each in all_formats() if each.document}


def format_of(name: str | None) -> str:
    """The format that a file's suffix stands for, or `text`."""
    path = Path((name or "").lower())
    suffix = Path(path.stem).suffix if path.suffix in decompression.SUFFIXES else path.suffix
    return next((kind for kind, each in FORMATS.items() if suffix in each.suffixes), "text")


class Document:
    """Making one checks it. `segments` are what the model has to translate, each once."""

    def __init__(self, text: str, kind: str, name: str, direction: Direction) -> None:
        self._name, self._direction = name, direction
        self._rewrite = FORMATS[kind].rewrite
        self._mark = "\ufeff" if text.startswith("\ufeff") and FORMATS[kind].allows_bom else ""
        self._newline = next(iter(re.findall(r"\r\n?|\n", text[:100_000])), "\n")
        self._text = re.sub(r"\r+\n|\r", "\n", text.removeprefix("\ufeff"))
        self._by_shape: dict[Hashable, Segment] = {}
        self._rewrite(self._text, Rewriter(direction, self._collect, name))
        self.segments = list(self._by_shape.values())

    @classmethod
    def read(cls, path: Path | None, kind: str, encoding: str | None, direction: Direction) -> "Document":
        """From a file, or from stdin. `encoding` is for a document that declares none."""
        name = str(path or "stdin")
        blocks = decompression.read_blocks(path) if path else iter(lambda: sys.stdin.buffer.read(1 << 20), b"")
        data = _limited(blocks, name)
        declared = FORMATS[kind].declared_encoding(data[:65536])
        mark = "\ufeff" if data.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")) else ""
        return cls(mark + "".join(decode([data], name, encoding, declared=declared)), kind, name, direction)

    def translated(self, translations: Sequence[Segment], *, report: bool = False) -> str:
        """The document, given a translation of each of `segments`. With `report`, logs what was left as it was."""
        known = dict(zip(self._by_shape, translations, strict=True))

        def translate(segment: Segment) -> Segment:
            shape = _shape(segment)
            own = dict(zip(map(id, self._by_shape[shape].codes), segment.codes, strict=True))
            return Segment(known[shape].text, tuple(own[id(code)] for code in known[shape].codes))

        rewriter = Rewriter(self._direction, translate, self._name)
        text = self._rewrite(self._text, rewriter)
        if report:
            self._report(rewriter)
        return self._mark + text.replace("\n", self._newline)

    def _collect(self, segment: Segment) -> Segment:
        self._by_shape.setdefault(_shape(segment), segment)
        return segment

    def _report(self, rewriter: Rewriter) -> None:
        if rewriter.kept:
            log.info("%s: %d entries had a translation, and were left alone.", self._name, rewriter.kept)
        if rewriter.rejected:
            cause = "their translations did not keep the tags or placeholders"
            log.warning("%s: %d passages were left untranslated, because %s.", self._name, rewriter.rejected, cause)
        if not self.segments:
            log.warning("%s has nothing to translate.", self._name)
        for warning in rewriter.warnings:
            log.warning("%s: %s", self._name, warning)


def _shape(segment: Segment) -> Hashable:
    """All that a translation depends on. Markup may differ, as a link's does once its title is translated."""
    return segment.text, *(
        (code.kind, code.markup if code.kind is Kind.SYMBOL else code.pair) for code in segment.codes
    )


def _limited(blocks: Iterable[bytes], name: str) -> bytes:
    data = bytearray()
    for block in blocks:
        data += block
        if len(data) > MAX_BYTES:
            raise UserError(f"{name} has more than {MAX_BYTES >> 20} MiB, the limit for a document. Split it.")
    return bytes(data)
