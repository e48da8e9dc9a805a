"""TBX term bases, versions 2 and 3. An entry is one unit: its preferred term in each language."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from data_gen.formats import Format, Unit, xml_units
from data_gen.formats.file import File

_REJECTED = re.compile("deprecated|superseded|forbidden|obsolete|not ?recommended|rejected")


class Term(NamedTuple):
    text: str
    is_rejected: bool


def entries(file: File) -> Iterator[tuple[int, dict[str, list[Term]]]]:
    """Each entry's line, and its terms by language with the preferred ones first."""
    for line, entry, _ in xml_units.elements(file, {"termentry", "conceptentry"}):
        languages: dict[str, list[Term]] = {}
        for language in (each for each in entry if each.tag in ("langset", "langsec")):
            terms = languages.setdefault(language.get("lang", ""), [])
            found = [(_status(group), term) for group in language for term in group.iter("term")]
            for status, term in sorted(found, key=lambda each: "preferred" not in each[0]):
                if text := xml_units.text_of(term).strip():
                    terms.append(Term(text, bool(_REJECTED.search(status))))
        yield line, languages


def _status(group: Element) -> str:
    """TBX writes it as a note of a type that ends in Status or Authorization, or as an element of that name."""
    notes = (note for note in group.iter() if re.search("(?i)status|authorization", note.get("type", note.tag)))
    return " ".join(note.text or "" for note in notes).casefold()


def _read(file: File) -> Iterator[Unit]:
    for line, languages in entries(file):
        best = [next((term.text for term in terms if not term.is_rejected), None) for terms in languages.values()]
        yield Unit(line, tuple(languages), best)


FORMAT = Format(
    "TBX",
    (".tbx",),
    _read,
    recognises=lambda file: xml_units.root_of(file) in ("martif", "tbx"),
    declared_encoding=xml_units.declared_encoding,
    is_unmistakable=True,
    noun="entry",
)
