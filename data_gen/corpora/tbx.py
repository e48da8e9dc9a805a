"""TBX term bases, versions 2 and 3. An entry gives one pair: its preferred term in each language."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from data_gen.corpora import records, xml_units
from data_gen.corpora.batch import MISSING_SIDE, Fault, Reading
from data_gen.corpora.columns import Wanted
from data_gen.corpora.files import InputFile

_REJECTED = re.compile("deprecated|superseded|forbidden|obsolete|not ?recommended|rejected")


def read(file: InputFile, wanted: Wanted) -> Reading:
    reading = records.read(_records(file), file.name, wanted, "TBX entry")
    reading.how += "; of several terms, the preferred or else the first"
    return reading


def _records(file: InputFile) -> Iterator[records.Record]:
    for line, entry, _ in xml_units.units(file.texts(), file.name, {"termentry", "conceptentry"}):
        terms: dict[str, str] = {}
        for language in (each for each in entry if each.tag in ("langset", "langsec")):
            found = [(_status(group), term) for group in language for term in group.iter("term")]
            usable = [(status, term) for status, term in found if not _REJECTED.search(status)]
            for _, term in sorted(usable, key=lambda each: "preferred" not in each[0]):
                terms.setdefault(language.get("lang", ""), xml_units.text_of(term).strip())
        yield line, tuple(terms), list(terms.values()) or Fault(MISSING_SIDE, "")


def _status(group: Element) -> str:
    """TBX writes it as a note of a type that ends in Status or Authorization, or as an element of that name."""
    notes = (note for note in group.iter() if re.search("(?i)status|authorization", note.get("type", note.tag)))
    return " ".join(note.text or "" for note in notes).casefold()
