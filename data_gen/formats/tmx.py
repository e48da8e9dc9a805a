"""TMX translation memories: a unit has a segment for each of its languages."""

import re
from collections.abc import Iterator

from data_gen.base.errors import UserError
from data_gen.formats import Format, Unit, xml_units
from data_gen.formats.file import File


def _recognises(file: File) -> bool:
    root = xml_units.root_of(file)
    is_markup = file.suffix == ".tmx" or file.start.startswith(("<?", "<!"))
    return root == "tmx" or (is_markup and bool(re.search(r"(?i)<tuv[\s>]", file.start)))


def _read(file: File) -> Iterator[Unit]:
    has_text, first = False, 0
    for line, unit, _ in xml_units.elements(file, {"tu"}):
        segments: dict[str, str] = {}
        for variant in unit.iter("tuv"):
            if (segment := variant.find("seg")) is not None:
                segments.setdefault(variant.get("lang", ""), xml_units.text_of(segment))
        has_text, first = has_text or bool(segments), first or line
        yield Unit(line, tuple(segments), list(segments.values()))
    if not first:
        raise UserError(f"{file.name} has no TMX unit (<tu>). Export the memory again.")
    if not has_text:
        raise UserError(
            f"{file.name}, line {first}: no unit has a <seg> element, which is where TMX keeps its text. "
            "Export the memory again, or put <seg>...</seg> around the text of each <tuv>."
        )


FORMAT = Format("TMX", (".tmx",), _read, recognises=_recognises, declared_encoding=xml_units.declared_encoding)
