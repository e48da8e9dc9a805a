"""XLIFF 1.2 and 2: each segment's source and target, in the languages that the file states."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from data_gen.formats import BILINGUAL, Format, State, Unit, xml_units
from data_gen.formats.file import File


def _read(file: File) -> Iterator[Unit]:
    for line, unit, around in xml_units.elements(file, {"trans-unit", "unit"}):
        if unit.get("restype") == "x-gettext-domain-header":
            continue
        data = {each.get("id"): each.text or "" for each in unit.iter("data")}
        is_locked = unit.get("translate", around.get("translate")) == "no"
        name = unit.get("resname") or unit.get("name", "")
        for source, target, marked in _segments(unit):
            texts = ["" if each is None else xml_units.text_of(each, data) for each in (source, target)]
            languages = [
                around.get(old) or around.get(new) or ("" if each is None else each.get("lang", ""))
                for old, new, each in (("source-language", "srclang", source), ("target-language", "trglang", target))
            ]
            state = State.UNTRANSLATED if is_locked or not texts[1].strip() else _state(marked)
            # An id is often only a position, which differs between the files of two languages.
            yield Unit(line, BILINGUAL, [*languages, *texts], state, key=name or texts[0], context=name)


def _state(marked: Element | None) -> State | None:
    state = "" if marked is None else marked.get("state", "")
    if state in ("new", "needs-translation"):
        return State.UNTRANSLATED
    if state.startswith(("needs-", "initial")):
        return State.FUZZY
    if marked is not None and (state, marked.get("substate")) == ("translated", "lockstep:mt"):
        return State.MACHINE
    return None


def _segments(unit: Element) -> list[tuple[Element | None, Element | None, Element | None]]:
    """Each source and target, and what bears their state. Deeper elements are suggestions from a memory."""
    if unit.tag == "unit":
        return [(each.find("source"), each.find("target"), each) for each in unit.findall("segment")]
    target = unit.find("target")
    # Translation tools divide a paragraph into sentences with marks.
    sources, targets = (
        {mark.get("mid"): mark for mark in unit.iterfind(f"{side}//mrk[@mtype='seg']")}
        for side in ("seg-source", "target")
    )
    if sources and targets:
        return [(mark, targets.get(key), target) for key, mark in sources.items()]
    return [(unit.find("source"), target, target)]


FORMAT = Format(
    "XLIFF",
    (".xlf", ".xliff"),
    _read,
    recognises=lambda file: xml_units.root_of(file) == "xliff",
    declared_encoding=xml_units.declared_encoding,
    noun="segment",
)
