"""A user's terms: reading them from a table or a TBX file, and finding them in a sentence."""

import hashlib
import html
import json
import logging
from collections.abc import Iterable, Iterator, Sequence

from app.config.general import local_path
from app.translation.given_files import files_for
from data_gen.base.errors import UserError
from data_gen.checks.health import repaired
from data_gen.corpora.batch import TITLE
from data_gen.corpora.columns import Selection
from data_gen.corpora.corpus import selection_for
from data_gen.corpora.files import InputFile, Source
from data_gen.corpora.parts import open_part
from data_gen.formats import recognise, tbx
from data_gen.options import DataOptions
from data_gen.text.languages import Direction
from data_gen.text.lines import normalise
from data_gen.text.segment import TAGS, Kind, Segment
from data_gen.text.spans import Scanner, Unit, joined, without_invisibles, words

log = logging.getLogger(__name__)

_LONGEST_TERM = 200

_Entry = tuple[str, str, str]  # Its place in the file, the term and its translation.


class Glossary:
    """A term in small letters matches in any case. One with capitals matches as it is written, or all in capitals."""

    def __init__(self, entries: Iterable[_Entry], scanner: Scanner) -> None:
        self._terms: dict[tuple[str, ...], dict[str, list[str]]] = {}
        self._lengths: dict[str, set[int]] = {}  # In units, by a term's first one.
        self._first, self._sources = "", set[str]()
        for place, *cells in entries:
            texts, _ = repaired(cells, ["colour_codes"])  # A term with these would never match.
            source, target = (normalise(without_invisibles(text).replace("\xa0", " ")).strip() for text in texts)
            if not source and not target:
                continue
            if not source or not target or max(len(source), len(target)) > _LONGEST_TERM:
                raise UserError(
                    f"{place}: a term and its translation must each have 1 to {_LONGEST_TERM} characters. "
                    "Mend or remove this entry."
                )
            units, translation = scanner.units(Segment(source)), scanner.units(Segment(target))
            if _markup(units) != _markup(translation):
                raise UserError(
                    f"{place}: the term and its translation differ in a tag or placeholder. Mend this entry."
                )
            self._first = self._first or f"{source} -> {target}"
            self._sources.add(_folded(source))
            for spelling in (units, words(source)):  # A document may have a code within a term, as in AT&amp;T.
                key = tuple(_folded(unit.text) for unit in spelling)
                known = self._terms.setdefault(key, {}).setdefault("".join(unit.text for unit in spelling), [])
                known += {joined(translation).text} - {*known}
                self._lengths.setdefault(key[0], set()).add(len(key))

    @classmethod
    def read(cls, value: str, data: DataOptions, direction: Direction, scanner: Scanner) -> "Glossary | None":
        """`data` has the languages that it may be in, and the flags for reading a table."""
        parts: Sequence[Sequence[Source]] = [[local_path("glossary", value)]]
        written = data.direction
        if len(data.directions) > 1:
            if not (files := files_for(value, "glossary", data, direction)):
                return None
            parts, written = files.parts, files.direction
        selection, order = selection_for("glossary", data, written), 1 if written == direction else -1
        glossary = cls((each for part in parts for each in _entries(part, selection, data.encoding, order)), scanner)
        if not glossary._terms:
            raise UserError(f"--glossary={value} has no terms from {direction}. Add some.")
        # A table without a header may have its columns the other way round, which only a reader can tell.
        log.info("Glossary: %d terms from %s, the first %s", len(glossary._sources), direction, glossary._first)
        return glossary

    @property
    def sha256(self) -> str:
        return hashlib.sha256(json.dumps(sorted(self._terms.items()), sort_keys=True).encode()).hexdigest()

    def marked(self, units: Sequence[Unit]) -> list[Unit]:
        """With one unit for each term. Of two that overlap, the first wins, and then the longer."""
        spelt = list(map(_spelt_out, units))
        keys, result, index = [_folded(unit.text) for unit in spelt], [], 0
        while index < len(units):
            unit, length = units[index], 1
            for size in sorted(self._lengths.get(keys[index], ()), reverse=True):
                if targets := self._targets(tuple(keys[index : index + size]), spelt[index : index + size]):
                    text = joined(spelt[index : index + size]).text.lstrip()
                    unit, length = Unit(text, unit.before, Kind.TERM, targets=tuple(targets)), size
                    break
            result.append(unit)
            index += length
        return result

    def _targets(self, key: tuple[str, ...], units: Sequence[Unit]) -> list[str] | None:
        spellings, text = self._terms.get(key, {}), "".join(unit.text for unit in units)
        fitting = (each for term, each in spellings.items() if term == term.lower() or text.isupper())
        return spellings.get(text) or next(fitting, None)


def _spelt_out(unit: Unit) -> Unit:
    """A document's &amp; is the & of a term."""
    return Unit(html.unescape(str(unit.segment)), unit.before) if unit.codes and unit.kind is Kind.SYMBOL else unit


def _folded(text: str) -> str:
    return text.casefold().replace("’", "'")


def _markup(units: Sequence[Unit]) -> list[str]:
    return [unit.text for unit in units if unit.kind in (*TAGS, Kind.PLACEHOLDER)]


def _entries(part: Sequence[Source], selection: Selection, encoding: str | None, order: int) -> Iterator[_Entry]:
    if recognise(file := InputFile(path := part[0], encoding, False, None)) is tbx.FORMAT:
        yield from _tbx_entries(file, selection, order)
        return
    reading = open_part(part, selection, encoding)
    for warning in reading.warnings:
        log.warning("%s: %s", path, warning)
    for batch in reading.batches:
        for index, cells in enumerate(zip(*batch.columns[:2][::order], strict=True)):
            fault, place = batch.faults.get(index), f"{path}, {batch.place(batch.lines[index])}"
            if fault and fault.reason == TITLE:
                log.warning("%s is taken for a title, and is no term.", place)
            elif fault:
                raise UserError(f"{place}: {fault.reason.replace('_', ' ')}. Give a term and its translation.")
            else:
                yield place, cells[0], cells[1]


def _tbx_entries(file: InputFile, selection: Selection, order: int) -> Iterator[_Entry]:
    """Every synonym of a concept is looked for, and the deprecated ones are never written."""
    for line, languages in tbx.entries(file):
        place = f"{file.name}, line {line}"
        if columns := selection.find(list(languages), place):
            sources, targets = (list(languages.values())[column] for column in columns[:2][::order])
            yield from (
                (place, term.text, other.text) for term in sources for other in targets if not other.is_rejected
            )
