"""A user's terms: reading them from a table or a TBX file, and finding them in a sentence."""

import hashlib
import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from app.config.general import local_path
from app.translation.text.capitals import in_capitals, upper
from app.translation.text.spans import Kind, Scanner, Unit, joined, without_invisibles
from data_gen.base.decompression import read_blocks
from data_gen.base.lines import normalise
from data_gen.corpora.batch import TITLE
from data_gen.corpora.columns import Wanted
from data_gen.corpora.corpus import wanted_columns
from data_gen.corpora.files import plain_name
from data_gen.corpora.formats import open_part
from data_gen.errors import UserError
from data_gen.options import DataOptions

log = logging.getLogger(__name__)

_LONGEST_TERM = 200
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"

_Entry = tuple[str, str, str]  # Its place in the file, the term and its translation.


class Glossary:
    """A term in small letters matches in any case. One with capitals matches as it is written, or all in capitals."""

    def __init__(self, entries: Iterable[_Entry]) -> None:
        self._terms: dict[tuple[str, ...], dict[str, list[str]]] = {}
        self._lengths: dict[str, set[int]] = {}  # In units, by a term's first one.
        scanner = Scanner()
        for place, *texts in entries:
            source, target = (normalise(without_invisibles(text).replace("\xa0", " ")).strip() for text in texts)
            if not source and not target:
                continue
            if not source or not target or max(len(source), len(target)) > _LONGEST_TERM:
                raise UserError(
                    f"{place}: a term and its translation must each have 1 to {_LONGEST_TERM} characters. "
                    "Mend or remove this entry."
                )
            units, translation = scanner.units(source), scanner.units(target)
            if _markup(units) != _markup(translation):
                raise UserError(
                    f"{place}: the term and its translation differ in a tag or placeholder. Mend this entry."
                )
            key = tuple(_folded(unit.text) for unit in units)
            known = self._terms.setdefault(key, {}).setdefault("".join(unit.text for unit in units), [])
            known += {joined(translation)} - {*known}
            self._lengths.setdefault(key[0], set()).add(len(key))

    @classmethod
    def read(cls, value: str, data: DataOptions) -> "Glossary":
        """`data` has the languages, and the flags for reading a table."""
        path, wanted = local_path("glossary", value), wanted_columns("glossary", data)
        is_tbx = plain_name(path).suffix.lower() in (".tbx", ".xml")
        glossary = cls(_tbx_entries(path, wanted) if is_tbx else _table_entries(path, wanted, data.encoding))
        if not glossary._terms:
            raise UserError(f"--glossary={value} has no terms from {data.source_lang} to {data.target_lang}. Add some.")
        return glossary

    @property
    def sha256(self) -> str:
        return hashlib.sha256(json.dumps(sorted(self._terms.items()), sort_keys=True).encode()).hexdigest()

    def marked(self, units: Sequence[Unit]) -> list[Unit]:
        """With one unit for each term. Of two that overlap, the first wins, and then the longer."""
        keys, result, index = [_folded(unit.text) for unit in units], [], 0
        while index < len(units):
            unit, length = units[index], 1
            for size in sorted(self._lengths.get(keys[index], ()), reverse=True):
                if targets := self._targets(tuple(keys[index : index + size]), units[index : index + size]):
                    text = joined(units[index : index + size]).lstrip()
                    unit, length = Unit(text, unit.before, Kind.TERM, targets=tuple(targets)), size
                    break
            result.append(unit)
            index += length
        return result

    def _targets(self, key: tuple[str, ...], units: Sequence[Unit]) -> list[str] | None:
        spellings, text = self._terms.get(key, {}), "".join(unit.text for unit in units)
        fitting = (each for term, each in spellings.items() if term == term.lower() or text.isupper())
        return spellings.get(text) or next(fitting, None)


def term_alone(unit: Unit, language: str) -> str:
    """The translation of a term that is a whole sentence, such as the label of a button."""
    target = unit.targets[0]
    if target.casefold() == unit.text.casefold():
        return target
    if in_capitals([unit]) and len(unit.text) > 3:
        return upper(target, language)
    return upper(target[0], language) + target[1:] if unit.text[0].isupper() and target.islower() else target


def _folded(text: str) -> str:
    return text.casefold().replace("’", "'")


def _markup(units: Sequence[Unit]) -> list[str]:
    return [unit.text for unit in units if unit.kind in (Kind.TAG, Kind.PLACEHOLDER)]


def _table_entries(path: Path, wanted: Wanted, encoding: str | None) -> Iterator[_Entry]:
    for batch in open_part([path], wanted, encoding).batches:
        for index, (source, target, *_) in enumerate(zip(*batch.columns, strict=True)):
            fault, place = batch.faults.get(index), f"{path}, {batch.place(batch.lines[index])}"
            if fault and fault.reason == TITLE:
                log.warning("%s is taken for a title, and is no term.", place)
            elif fault:
                raise UserError(f"{place}: {fault.reason.replace('_', ' ')}. Give a term and its translation.")
            else:
                yield place, source, target


def _tbx_entries(path: Path, wanted: Wanted) -> Iterator[_Entry]:
    """Reads TBX 2 and 3. Every synonym of a concept gets its translations, apart from the deprecated ones."""
    try:
        root = ElementTree.fromstring(b"".join(read_blocks(path)).lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path} is not valid XML ({error}). Mend it, or export the file again.") from None
    for number, concept in enumerate(_children(root, "termEntry", "conceptEntry"), 1):
        place = f"{path}, entry {concept.get('id', number)}"
        languages: dict[str, list[ElementTree.Element]] = {}
        for section in _children(concept, "langSet", "langSec"):
            name = section.get(_LANGUAGE) or section.get("lang", "")
            languages.setdefault(name, []).extend(_children(section, "tig", "ntig", "termSec"))
        if columns := wanted.find(list(languages), place):
            sources, targets = (list(languages.values())[column] for column in columns[:2])
            allowed = [each for each in targets if not _status(each).startswith(("deprecated", "superseded", "notRec"))]
            allowed.sort(key=lambda each: not _status(each).startswith("preferred"))
            yield from ((place, source, target) for source in _terms(sources) for target in _terms(allowed))


def _children(element: ElementTree.Element, *names: str) -> Iterator[ElementTree.Element]:
    return (child for child in element.iter() if child.tag.rpartition("}")[2] in names)


def _terms(groups: Sequence[ElementTree.Element]) -> list[str]:
    texts = ("".join(term.itertext()) for group in groups for term in _children(group, "term"))
    return [text for text in texts if text.strip()]


def _status(group: ElementTree.Element) -> str:
    kinds = ("administrativeStatus", "normativeAuthorization")
    notes = (each for each in group.iter() if each.get("type") in kinds or each.tag.endswith(kinds))
    return next((note.text.strip() for note in notes if note.text), "")
