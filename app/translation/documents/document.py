"""A document in any of the formats: the lines that it has for the model, and the document with their translations."""

import logging
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from app.translation.documents import po, srt, tags, web_page, xliff
from app.translation.documents.passages import Broken, Rewriter
from data_gen.base.errors import UserError
from data_gen.storage import decompression
from data_gen.text.lines import decode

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
    """Making one checks it. `lines` are what the model has to translate, each once."""

    def __init__(self, text: str, kind: str, name: str, languages: tuple[str, str]) -> None:
        self._name, self._languages = name, languages
        self._rewrite = _plain_text if kind == "text" else FORMATS[kind].rewrite
        self._mark = "\ufeff" if text.startswith("\ufeff") and kind != "po" else ""  # gettext refuses the mark.
        self._newline = next(iter(re.findall(r"\r\n?|\n", text[:100_000])), "\n")
        self._text = re.sub(r"\r+\n|\r", "\n", text.removeprefix("\ufeff"))
        seen: dict[str, str] = {}
        self._pass(lambda line: seen.setdefault(line, line))
        self.lines = list(seen)

    @classmethod
    def read(cls, path: Path | None, kind: str, encoding: str | None, languages: tuple[str, str]) -> "Document":
        """From a file, or from stdin. `encoding` is for a document that declares none."""
        name = str(path or "stdin")
        blocks = decompression.read_blocks(path) if path else iter(lambda: sys.stdin.buffer.read(1 << 20), b"")
        data = _limited(blocks, name)
        declared = FORMATS[kind].declared_encoding(data[:65536].decode("latin-1"))
        mark = "\ufeff" if data.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")) else ""
        return cls(mark + "".join(decode([data], name, encoding, declared=declared)), kind, name, languages)

    def translated(self, translations: Sequence[str], *, report: bool = False) -> str:
        """The document, given a translation of each of `lines`. With `report`, logs what was left as it was."""
        text, rewriter = self._pass(dict(zip(self.lines, translations, strict=True)).__getitem__)
        if report:
            self._report(rewriter)
        return self._mark + text.replace("\n", self._newline)

    def _pass(self, translate_line: Callable[[str], str]) -> tuple[str, Rewriter]:
        rewriter = Rewriter(*self._languages, translate_line)
        try:
            return self._rewrite(self._text, rewriter), rewriter
        except Broken as error:
            raise UserError(f"{self._name}, {error}") from None

    def _report(self, rewriter: Rewriter) -> None:
        if rewriter.kept:
            log.info("%s: %d entries had a translation, and were left alone.", self._name, rewriter.kept)
        if rewriter.spoilt:
            cause = "their translations did not keep the tags or placeholders"
            log.warning("%s: %d passages were left untranslated, because %s.", self._name, rewriter.spoilt, cause)
        if not self.lines:
            log.warning("%s has nothing to translate.", self._name)
        for warning in rewriter.warnings:
            log.warning("%s: %s", self._name, warning)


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
