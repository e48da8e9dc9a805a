"""TBX term bases, versions 2 and 3. An entry gives one pair: its preferred term in each language."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from data_gen.corpora import records, xml_units
from data_gen.corpora.batch import MISSING_SIDE, Fault, Reading
from data_gen.corpora.columns import Selection
from data_gen.corpora.files import InputFile

_REJECTED = re.compile("deprecated|superseded|forbidden|obsolete|not ?recommended|rejected")


class Terms(NamedTuple):
    usable: list[str]  # The preferred ones first.
    rejected: list[str]


def read(file: InputFile, wanted: Selection) -> Reading:
    reading = records.read(_records(file), file.name, wanted, "TBX entry")
    reading.how += "; of several terms, the preferred or else the first"
    return reading


def concepts(file: InputFile) -> Iterator[tuple[int, dict[str, Terms]]]:
    """Each entry's line, and its terms by language."""
    for line, entry, _ in xml_units.units(file.texts(), file.name, {"termentry", "conceptentry"}):
        languages: dict[str, Terms] = {}
        for language in (each for each in entry if each.tag in ("langset", "langsec")):
            terms = languages.setdefault(language.get("lang", ""), Terms([], []))
            found = [(_status(group), term) for group in language for term in group.iter("term")]
            for status, term in sorted(found, key=lambda each: "preferred" not in each[0]):
                if text := xml_units.text_of(term).strip():
                    (terms.rejected if _REJECTED.search(status) else terms.usable).append(text)
        yield line, languages


def _records(file: InputFile) -> Iterator[records.Record]:
    for line, languages in concepts(file):
        terms = {language: own.usable[0] for language, own in languages.items() if own.usable}
        yield line, tuple(terms), list(terms.values()) or Fault(MISSING_SIDE, "")


def _status(group: Element) -> str:
    """TBX writes it as a note of a type that ends in Status or Authorization, or as an element of that name."""
    notes = (note for note in group.iter() if re.search("(?i)status|authorization", note.get("type", note.tag)))
    return " ".join(note.text or "" for note in notes).casefold()
