"""TMX translation memories: a unit has a segment for each of its languages."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from data_gen.base.errors import UserError
from data_gen.formats import Format, State, Unit, xml_units
from data_gen.formats.file import File


def _recognises(file: File) -> bool:
    root = xml_units.root_of(file)
    is_markup = file.suffix == ".tmx" or file.start.startswith(("<?", "<!"))
    return root == "tmx" or (is_markup and bool(re.search(r"(?i)<tuv[\s>]", file.start)))


def _read(file: File) -> Iterator[Unit]:
    has_text, first = False, 0
    for line, unit, _ in xml_units.elements(file, {"tu"}):
        segments: dict[str, Element] = {}
        for variant in unit.iter("tuv"):
            if (segment := variant.find("seg")) is not None:
                segments.setdefault(variant.get("lang", ""), segment)
        has_text, first = has_text or bool(segments), first or line
        about = {each.get("type"): each.text or "" for each in unit.findall("prop")}
        found = Unit(
            line, tuple(segments), list(map(xml_units.text_of, segments.values())), context=about.get("x-context", "")
        )
        # Tools name this author for a machine's translation, until a person changes it.
        if any((each.get("changeid") or each.get("creationid")) == "MT!" for each in (unit, *unit)):
            found.state = State.MACHINE
        elif about.get("x-ConfirmationLevel", "").startswith(("Draft", "Rejected")):
            found.state = State.FUZZY
        if any(map(len, segments.values())):
            found.marked = [xml_units.text_of(each, with_codes=True) for each in segments.values()]
        yield found
    if not first:
        raise UserError(f"{file.name} has no TMX unit (<tu>). Export the memory again.")
    if not has_text:
        raise UserError(
            f"{file.name}, line {first}: no unit has a <seg> element, which is where TMX keeps its text. "
            "Export the memory again, or put <seg>...</seg> around the text of each <tuv>."
        )


FORMAT = Format(
    "TMX", (".tmx",), _read, recognises=_recognises, declared_encoding=xml_units.declared_encoding, is_unmistakable=True
)
