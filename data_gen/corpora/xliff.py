"""XLIFF 1.2 and 2: each segment's source and target, in the languages that the file states."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from data_gen.corpora import records, xml_units
from data_gen.corpora.batch import FUZZY, NOT_TRANSLATED, Fault, Reading
from data_gen.corpora.columns import Selection
from data_gen.corpora.files import InputFile

_NOT_BEGUN = ("new", "needs-translation")
_NOT_FINISHED = ("needs-", "initial")


def read(file: InputFile, wanted: Selection) -> Reading:
    return records.read(_records(file), file.name, wanted, "XLIFF segment")


def _records(file: InputFile) -> Iterator[records.Record]:
    for line, unit, around in xml_units.units(file.texts(), file.name, {"trans-unit", "unit"}):
        if unit.get("restype") == "x-gettext-domain-header":
            continue
        data = {each.get("id"): each.text or "" for each in unit.iter("data")}
        is_locked = unit.get("translate", around.get("translate")) == "no"
        for source, target, state in _segments(unit):
            texts = ["" if each is None else xml_units.text_of(each, data) for each in (source, target)]
            if is_locked or state in _NOT_BEGUN or not texts[1].strip():
                yield line, (), Fault(NOT_TRANSLATED, texts[0])
            elif state.startswith(_NOT_FINISHED):
                yield line, (), Fault(FUZZY, texts[0])
            else:
                stated = [
                    around.get(old) or around.get(new) or ("" if each is None else each.get("lang", ""))
                    for old, new, each in (
                        ("source-language", "srclang", source),
                        ("target-language", "trglang", target),
                    )
                ]
                yield line, records.UNIT_KEYS, [*stated, *texts]


def _segments(unit: Element) -> list[tuple[Element | None, Element | None, str]]:
    """Each source, target and state. Only a unit's own children count: the others are suggestions from a memory."""
    if unit.tag == "unit":
        return [(each.find("source"), each.find("target"), each.get("state", "")) for each in unit.findall("segment")]
    target = unit.find("target")
    state = "" if target is None else target.get("state", "")
    # Translation tools divide a paragraph into sentences with marks.
    sources, targets = (
        {mark.get("mid"): mark for mark in unit.iterfind(f"{side}//mrk[@mtype='seg']")}
        for side in ("seg-source", "target")
    )
    if sources and targets:
        return [(mark, targets.get(key), state) for key, mark in sources.items()]
    return [(unit.find("source"), target, state)]
