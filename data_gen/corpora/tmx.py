"""TMX translation memories, parsed as a stream. No entity is expanded and nothing is fetched."""

import functools
import html.entities
import re
from collections.abc import Iterable, Iterator
from xml.parsers import expat

from data_gen.base.charsets import UNDECODABLE, is_encoding
from data_gen.base.lines import MAX_LINE_CHARACTERS
from data_gen.corpora.batch import MISSING_SIDE, Fault, Row
from data_gen.corpora.columns import Wanted
from data_gen.errors import UserError

# These hold the original document's formatting codes, not text.
_CODES = {"bpt", "ept", "it", "ph", "ut"}
# XML forbids these, yet translation tools write them, bare or as character references.
_FORBIDDEN = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#(?:x0{0,4}(1?[0-9a-fA-F])|0{0,4}([12]?[0-9]|3[01]));"
)
_MARK = "\ufdd0"  # A noncharacter, to carry UNDECODABLE through the parser.


def declared_encoding(head: bytes) -> str | None:
    """The encoding that an XML declaration names, unless it is one that is recognised without help."""
    match = re.match(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""", head)
    name = match[1].decode() if match else ""
    return name if is_encoding(name) and not name.lower().startswith("utf") else None


def read(texts: Iterable[str], name: str, wanted: Wanted, lenient: bool) -> Iterator[Row]:
    choose = functools.lru_cache(maxsize=256)(lambda languages: wanted.find(languages, name))
    seen: dict[str, None] = {}
    matched = False
    if lenient:
        texts = (text.replace(UNDECODABLE, _MARK) for text in texts)
    for line, segments in _Parser(name).units(texts):
        if columns := choose(tuple(segments)):
            matched = True
            found = list(segments.values())
            cells = [found[index] for index in columns]
            yield line, [cell.replace(_MARK, UNDECODABLE) for cell in cells] if lenient else cells
        else:
            if len(seen) < 20:
                seen.update(dict.fromkeys(segments))
            yield line, Fault(MISSING_SIDE, " ".join(segments.values()))
    if not matched:
        raise wanted.not_found(name, "TMX units with languages", list(seen))


def _allowed(match: re.Match[str]) -> str:
    code = int(match[1], 16) if match[1] else int(match[2]) if match[2] else ord(match[0])
    return " " if 9 <= code <= 13 or 28 <= code <= 30 else ""


class _Parser:
    def __init__(self, name: str) -> None:
        self._name = name
        self._finished: list[tuple[int, dict[str, str]]] = []
        self._unit: tuple[int, dict[str, str]] = (0, {})
        self._language = ""
        self._pieces: list[str] | None = None
        self._code_depth = 0
        self._expat = parser = expat.ParserCreate("utf-8")
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler = self._refuse_entity
        # With a DTD that is never read, an undeclared entity such as &nbsp; is reported instead of fatal.
        parser.UseForeignDTD(True)
        parser.SkippedEntityHandler = lambda entity, _: self._text(html.entities.html5.get(f"{entity};", f"&{entity};"))

    def units(self, texts: Iterable[str]) -> Iterator[tuple[int, dict[str, str]]]:
        """Yields each unit's line, and its text by language."""
        held, started, pending = "", False, 0
        try:
            for text in texts:
                text = held + text if started else text.lstrip()
                started = started or bool(text)
                # A character reference may be cut in two.
                cut = cut if (cut := text.rfind("&", -10)) >= 0 else len(text)
                self._expat.Parse(_FORBIDDEN.sub(_allowed, text[:cut]), False)
                held, pending = text[cut:], 0 if self._finished else pending + len(text)
                if pending > MAX_LINE_CHARACTERS:
                    raise UserError(
                        f"{self._place}: no unit ends within {MAX_LINE_CHARACTERS:,} characters. "
                        "Give a TMX file with one sentence a unit."
                    )
                yield from self._finished
                self._finished.clear()
            self._expat.Parse(held, True)
        except expat.ExpatError as error:
            raise UserError(
                f"{self._name}, line {error.lineno}: not valid XML ({expat.ErrorString(error.code)}). "
                "Mend it, or export the file again."
            ) from None
        yield from self._finished

    @property
    def _place(self) -> str:
        return f"{self._name}, line {self._expat.CurrentLineNumber}"

    def _refuse_entity(self, entity: str, *_: object) -> None:
        raise UserError(f"{self._place} declares the entity {entity}, and none is expanded. Write its text out.")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2].lower()
        if self._pieces is not None:
            self._code_depth += tag in _CODES
        elif tag == "tu":
            self._unit = (self._expat.CurrentLineNumber, {})
        elif tag == "tuv":
            named = (value for key, value in attributes.items() if key.lower() in ("xml:lang", "lang"))
            self._language = next(named, "")
        elif tag == "seg":
            self._pieces = []

    def _end(self, tag: str) -> None:
        tag = tag.rpartition(":")[2].lower()
        if self._pieces is None:
            if tag == "tu":
                self._finished.append(self._unit)
        elif tag == "seg":
            self._unit[1].setdefault(self._language, "".join(self._pieces))
            self._pieces, self._code_depth = None, 0
        else:
            self._code_depth -= tag in _CODES

    def _text(self, text: str) -> None:
        if self._pieces is not None and not self._code_depth:
            self._pieces.append(text)
