"""A document in any of the formats: its segments, and the document with their translations."""

import logging
import re
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from app.translation.documents import po, srt, tags, web_page, xliff
from data_gen.base.errors import UserError
from data_gen.storage import decompression
from data_gen.text.languages import Direction
from data_gen.text.lines import decode
from data_gen.text.passages import Broken, Rewriter
from data_gen.text.segment import Kind, Segment

log = logging.getLogger(__name__)

MAX_BYTES = 64 << 20  # A document is held in memory whole.


class _Format(NamedTuple):
    suffixes: tuple[str, ...]
    rewrite: Callable[[str, Rewriter], str]
    declared_encoding: Callable[[str], str | None] = lambda _: None


FORMATS = {
    "po": _Format((".po", ".pot"), po.rewrite, po.declared_encoding),
    "xliff": _Format((".xlf", ".xliff", ".sdlxliff"), xliff.rewrite, tags.xml_encoding),
    "srt": _Format((".srt",), srt.rewrite),
    "html": _Format((".html", ".htm", ".xhtml"), web_page.rewrite, web_page.declared_encoding),
}


def format_of(name: str | None) -> str:
    """The format that a file's suffix stands for, or `text`."""
    path = Path((name or "").lower())
    suffix = Path(path.stem).suffix if path.suffix in decompression.SUFFIXES else path.suffix
    return next((kind for kind, each in FORMATS.items() if suffix in each.suffixes), "text")


class Document:
    """Making one checks it. `segments` are what the model has to translate, each once."""

    def __init__(self, text: str, kind: str, name: str, direction: Direction) -> None:
        self._name, self._direction = name, direction
        self._rewrite = _plain_text if kind == "text" else FORMATS[kind].rewrite
        self._mark = "\ufeff" if text.startswith("\ufeff") and kind != "po" else ""  # gettext refuses the mark.
        self._newline = next(iter(re.findall(r"\r\n?|\n", text[:100_000])), "\n")
        self._text = re.sub(r"\r+\n|\r", "\n", text.removeprefix("\ufeff"))
        self._by_shape: dict[Hashable, Segment] = {}
        self._pass(self._collect)
        self.segments = list(self._by_shape.values())

    @classmethod
    def read(cls, path: Path | None, kind: str, encoding: str | None, direction: Direction) -> "Document":
        """From a file, or from stdin. `encoding` is for a document that declares none."""
        name = str(path or "stdin")
        blocks = decompression.read_blocks(path) if path else iter(lambda: sys.stdin.buffer.read(1 << 20), b"")
        data = _limited(blocks, name)
        declared = FORMATS[kind].declared_encoding(data[:65536].decode("latin-1"))
        mark = "\ufeff" if data.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")) else ""
        return cls(mark + "".join(decode([data], name, encoding, declared=declared)), kind, name, direction)

    def translated(self, translations: Sequence[Segment], *, report: bool = False) -> str:
        """The document, given a translation of each of `segments`. With `report`, logs what was left as it was."""
        known = dict(zip(self._by_shape, translations, strict=True))

        def translate(segment: Segment) -> Segment:
            shape = _shape(segment)
            own = dict(zip(map(id, self._by_shape[shape].codes), segment.codes, strict=True))
            return Segment(known[shape].text, tuple(own[id(code)] for code in known[shape].codes))

        text, rewriter = self._pass(translate)
        if report:
            self._report(rewriter)
        return self._mark + text.replace("\n", self._newline)

    def _collect(self, segment: Segment) -> Segment:
        self._by_shape.setdefault(_shape(segment), segment)
        return segment

    def _pass(self, translate: Callable[[Segment], Segment]) -> tuple[str, Rewriter]:
        rewriter = Rewriter(self._direction, translate)
        try:
            return self._rewrite(self._text, rewriter), rewriter
        except Broken as error:
            raise UserError(f"{self._name}, {error}") from None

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


def _plain_text(text: str, rewriter: Rewriter) -> str:
    """Each line alone, with the white space around it kept."""
    return "\n".join(rewriter.translate([line]) for line in text.split("\n"))


def _limited(blocks: Iterable[bytes], name: str) -> bytes:
    data = bytearray()
    for block in blocks:
        data += block
        if len(data) > MAX_BYTES:
            raise UserError(f"{name} has more than {MAX_BYTES >> 20} MiB, the limit for a document. Split it.")
    return bytes(data)
